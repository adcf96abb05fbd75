"""Drawing a diagram, as Mermaid or DOT text or as an image."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from agentflow.errors import ConfigurationError, InvalidInputError
from agentflow.graph.diagram_model import Diagram

# Each kind of box: its Mermaid brackets, and its DOT attributes.
_SHAPES = {
    "executor": ("[", "]", "shape=box"),
    "chat": ("([", "])", "shape=box, style=rounded"),
    "port": ("[/", "/]", "shape=parallelogram"),
    "workflow": ("[[", "]]", "shape=box, peripheries=2"),
    "join": ("{{", "}}", "shape=hexagon"),
    "exit": ("((", "))", "shape=ellipse"),
}


def to_mermaid(diagram: Diagram) -> str:
    return "\n  ".join(["flowchart TD", *_mermaid_lines(diagram)]) + "\n"


def to_dot(diagram: Diagram) -> str:
    fonts = ['node [fontname="Helvetica"];', 'edge [fontname="Helvetica", fontsize=11];']
    lines = [f"digraph {_dot_text(diagram.label)} {{", *fonts, *_dot_lines(diagram)]
    return "\n  ".join(lines) + "\n}\n"


def has_graphviz() -> bool:
    return shutil.which("dot") is not None


def render(source: str, image_format: str) -> bytes:
    if not has_graphviz():
        raise ConfigurationError(
            "Drawing an image needs Graphviz's `dot`. Install it (`apt install graphviz`, `brew "
            "install graphviz` or `winget install graphviz`), or use the Mermaid text."
        )
    dot = subprocess.run(
        ["dot", f"-T{image_format}"], input=source.encode(), capture_output=True, check=False
    )
    if dot.returncode:
        raise ConfigurationError(f"Graphviz failed: {dot.stderr.decode(errors='replace').strip()}")
    return dot.stdout


def export_image(source: str, path: Path) -> None:
    if path.suffix.lower() not in (".svg", ".png"):
        raise InvalidInputError(f"An image's name must end in .svg or .png, unlike {path.name!r}.")
    path.write_bytes(render(source, path.suffix[1:].lower()))


def _mermaid_lines(diagram: Diagram) -> Iterator[str]:
    for box in diagram.boxes:
        opening, closing, _ = _SHAPES[box.kind]
        yield f"{box.key}{opening}{_mermaid_text(box.label)}{closing}"
    for child in diagram.children:
        yield f"subgraph {child.key}[{_mermaid_text(child.label)}]"
        yield from (f"  {line}" for line in _mermaid_lines(child))
        yield "end"
    for arrow in diagram.arrows:
        line = "-.->" if arrow.is_conditional else "-->"
        label = f"|{_mermaid_text(arrow.label)}|" if arrow.label else ""
        yield f"{arrow.source} {line}{label} {arrow.target}"


def _dot_lines(diagram: Diagram) -> Iterator[str]:
    for box in diagram.boxes:
        yield f"{box.key} [label={_dot_text(box.label)}, {_SHAPES[box.kind][2]}];"
    for child in diagram.children:
        yield f"subgraph cluster_{child.key} {{"
        yield f'  label={_dot_text(child.label)}; fontname="Helvetica"; style=rounded;'
        yield from (f"  {line}" for line in _dot_lines(child))
        yield "}"
    for arrow in diagram.arrows:
        style = "dashed" if arrow.is_conditional else "solid"
        label = f", label={_dot_text(' ' + arrow.label)}" if arrow.label else ""
        yield f"{arrow.source} -> {arrow.target} [style={style}{label}];"


def _mermaid_text(text: str) -> str:
    return '"' + re.sub(r"[^\w ,.()/=?!'-]", lambda match: f"#{ord(match[0])};", text) + '"'


def _dot_text(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'
