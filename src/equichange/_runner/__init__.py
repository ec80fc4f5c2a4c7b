"""How a method is declared, run, read and described."""
