"""``python -m nimrod_ml``, which is how job scripts call the command line."""

from nimrod_ml.cli.main import main

main()
