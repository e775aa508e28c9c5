"""MkDocs hooks that bring the README, the changelog and linked source files into the site.

The pages link to those by their places in the checkout, so that they also read well as plain files.
"""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]
TOP_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
CODE = re.compile(r"`[^`\n]+`")
LINK = re.compile(r"(?<=\]\()(?!https?:|#)[^)#]+")


def place_in_site(path):
    """Return where a file or folder of the checkout is found in the site."""
    name = path.resolve().relative_to(ROOT).as_posix()
    if name.startswith("docs/"):
        return name.removeprefix("docs/")
    return TOP_PAGES.get(name, f"source/{name}.txt")


def source_of(page):
    """Return the file in the checkout from which a page of the site is made."""
    top = {site: ROOT / name for name, site in TOP_PAGES.items()}
    return top.get(page, ROOT / "docs" / page)


def text_of(path):
    """Return a file's text, or that of all the files in a folder."""
    if path.is_file():
        return path.read_text()
    files = sorted(file for file in path.iterdir() if file.is_file())
    return "\n".join(f"==> {file.name}\n{file.read_text()}" for file in files)


def on_files(files, config):
    """Add the top pages, and a copy of each source file to which a page links."""
    for name, site in TOP_PAGES.items():
        files.append(File.generated(config, site, abs_src_path=str(ROOT / name)))
    pages = [source_of(page.src_uri) for page in files.documentation_pages()]
    linked = {page.parent / link for page in pages for link in LINK.findall(page.read_text())}
    for site, path in {place_in_site(path): path for path in linked}.items():
        if site.startswith("source/"):
            files.append(File.generated(config, site, content=text_of(path)))
    return files


def on_page_markdown(markdown, page, **_):
    """Return a page with its links pointed at their places in the site."""
    # In a table, GitHub needs a bar in code to be escaped, and MkDocs would show the backslash.
    markdown = CODE.sub(lambda code: code[0].replace("\\|", "|"), markdown)
    folder = source_of(page.file.src_uri).parent
    return LINK.sub(lambda link: place_in_site(folder / link[0]), markdown)
