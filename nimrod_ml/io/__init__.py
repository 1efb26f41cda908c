"""Trees, tables and arrays in, `Events` out. It knows formats, and no physics."""
