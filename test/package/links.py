"""links.py FOLDER: checks each relative link and anchor in the Markdown pages below FOLDER."""

import os
import re
import sys
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit


def prose(page):
    text = page.read_text(encoding="utf-8")
    return re.sub(r"^ *```.*?^ *```", "", text, flags=re.M | re.S)


def anchors(page):
    """The headings' anchors, as GitHub makes them."""
    seen = Counter()
    for heading in re.findall(r"^#+ +(.*?) *$", prose(page), re.M):
        heading = re.sub(r"\]\([^)]*\)", "", heading)
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def links(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    for target in re.findall(r"(?:\]\(|^\[[^]]+\]: +|\b(?:href|src)=\")([^\s)\"]+)", text, re.M):
        if not urlsplit(target).scheme:
            yield target


def resolves(root, page, link):
    parts = urlsplit(link)
    target = (page.parent / unquote(parts.path)).resolve() if parts.path else page
    if not target.is_relative_to(root) or not target.exists():
        return False
    return not parts.fragment or target.suffix != ".md" or parts.fragment in anchors(target)


def pages(root):
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith((".", "build"))]
        if "CMakeCache.txt" in files and Path(folder) != root:
            folders.clear()
        else:
            yield from (Path(folder, name) for name in files if name.endswith(".md"))


def main():
    root = Path(sys.argv[1]).resolve()
    found = [(page, link) for page in pages(root) for link in links(page)]
    broken = [f"{page}: {link}" for page, link in found if not resolves(root, page, link)]
    if broken or not found:
        sys.exit("\n".join(["These links lead nowhere:", *broken]) if broken else "No links found")
    print(len(found), "links resolve")


if __name__ == "__main__":
    main()
