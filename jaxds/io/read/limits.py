"""The stated limits. Each lies above what real jobs bring; docs/input.md lists them."""

# Twice the 1,000 classes of the largest ordinary jobs. More is nearly always free text.
MAX_CLASSES = 2_000
# Room for a book, or an image as a data URL, in a column beside the labels.
MAX_FIELD_CHARACTERS = 16 * 2**20
# Annotation exports nest about ten levels deep.
MAX_DEPTH = 100
# About 150 million labels of CSV. A larger file can be unpacked first.
MAX_UNPACKED_BYTES = 2 * 2**30
# A sheet is held as a full rectangle, at 32 bytes a cell, however few cells are filled.
MAX_SHEET_CELLS = 50_000_000
