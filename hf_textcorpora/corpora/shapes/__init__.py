"""The shapes of rows, one module each: lines, documents, books, translations, dialogs and conversations."""
