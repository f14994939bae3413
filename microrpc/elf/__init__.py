"""C's types, and the symbols, types and source lines of any ELF file. It needs no compiler."""
