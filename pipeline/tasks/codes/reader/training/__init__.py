"""Makes the reader's weights. docs/codes.md has the command. No stage imports this package."""
