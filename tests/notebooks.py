"""Runs the manual's notebooks. `python -m tests.notebooks` writes their pages for the site anew."""

import base64
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "docs" / "notebooks").glob("*.ipynb"))


def shown(path):
    """Run a notebook in a kernel, and return its page as Markdown, with its pictures by name."""
    notebook, parts, pictures = nbformat.read(path, 4), [], {}
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()
    for cell in notebook.cells:
        parts.append(f"```py\n{cell.source}\n```" if cell.cell_type == "code" else cell.source)
        for output in cell.get("outputs", ()):
            if output.get("name") == "stdout":
                parts.append(f"```text\n{output.text}```")
            elif picture := output.get("data", {}).get("image/png"):
                pictures[name := f"{path.stem}-{len(pictures) + 1}.png"] = base64.b64decode(picture)
                parts.append(f"![The plot that this code draws]({name})")
    parts.insert(1, f"[Download this notebook]({path.name}).")
    return "\n\n".join(parts) + "\n", pictures


if __name__ == "__main__":
    for path in NOTEBOOKS:
        page, pictures = shown(path)
        path.with_suffix(".md").write_text(page)
        for name, picture in pictures.items():
            path.with_name(name).write_bytes(picture)
