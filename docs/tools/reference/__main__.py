"""Write the reference pages: python -m docs.tools.reference"""

from docs.tools.reference import pages

for path, text in pages().items():
    path.write_text(text)
