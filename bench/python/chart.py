"""Draws docs/speed.svg from the tables in docs/performance.md."""

from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
LEFT = 100
WIDTH = 460
COLOURS = {"1": "#1f66b3", "2": "#d9480f"}

# A bar: its name, its cores, and the ratio.
Bar = tuple[str, str, float]


def read_table_rows(heading: str) -> list[list[str]]:
    table = (DOCS / "performance.md").read_text().split(f"| {heading} |")[1].split("\n\n")[0]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


def draw_panel(elements: list[str], top: int, title: str, bars: list[Bar]) -> int:
    """Appends one panel to `elements`, and returns its bottom y coordinate."""
    pixels_per_ratio = WIDTH / max(ratio for _, _, ratio in bars)
    elements.append(f'<text x="{LEFT}" y="{top + 18}">{title}</text>')
    y = top + 24
    for name in dict.fromkeys(name for name, _, _ in bars):
        y += 6
        elements.append(f'<text x="{LEFT - 8}" y="{y + 11}" text-anchor="end">{name}</text>')
        for _, cores, ratio in (bar for bar in bars if bar[0] == name):
            end = round(pixels_per_ratio * ratio)
            label = f"{ratio:.1f}× on {'one core' if cores == '1' else 'two'}"
            elements.append(
                f'<rect x="{LEFT}" y="{y}" width="{end}" height="14" fill="{COLOURS[cores]}"/>'
            )
            elements.append(f'<text x="{LEFT + end + 6}" y="{y + 11}">{label}</text>')
            y += 16
    line = f"M{LEFT + pixels_per_ratio:.0f} {top + 26}V{y + 2}"
    elements.append(f'<path d="{line}" stroke="#222" stroke-dasharray="3"/>')
    return y + 10


def main() -> None:
    elements = ['<rect width="100%" height="100%" fill="#fff"/>']
    epochs = [(row[0], row[1], float(row[5])) for row in read_table_rows("train, ms")]
    errors = [(row[0], "1", float(row[5])) for row in read_table_rows("time to error")]
    title = "Speed of an epoch: the faster of JAX and Eigen with -march=native is 1×"
    bottom = draw_panel(elements, 0, title, epochs)
    bottom = draw_panel(
        elements, bottom, "Speed to a given error with Soap: tuned Adam is 1×", errors
    )
    start = f'<svg xmlns="http://www.w3.org/2000/svg" width="690" height="{bottom}" '
    start += 'font-family="sans-serif" font-size="13">'
    (DOCS / "speed.svg").write_text("\n".join([start, *elements, "</svg>\n"]))


if __name__ == "__main__":
    main()
