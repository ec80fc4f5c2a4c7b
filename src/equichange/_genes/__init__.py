"""What the genes of human, mouse and rat are called, and which names mean one gene."""
