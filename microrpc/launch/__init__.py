"""Get firmware running: flash it, emulate it, or find the board that has it."""
