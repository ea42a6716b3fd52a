"""Times wmrs beside its peers in one run, and prints the table of docs/performance.md."""

import importlib

from common import parser, print_header, read_texts

PARTS = ("detection", "engines", "scan", "service", "diffusion", "lexical", "zero")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=PARTS)
    arguments = options.parse_args()
    texts = read_texts(arguments.corpus)
    print_header()
    for part in [arguments.only] if arguments.only else PARTS:
        for row in importlib.import_module(f"speed_{part}").rows(texts):
            print(row, flush=True)


if __name__ == "__main__":
    main()
