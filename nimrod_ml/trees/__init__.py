"""Any tree, table or array in; laboratory-frame particles out."""
