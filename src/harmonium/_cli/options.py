"""The arguments and flags that several commands share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, BadParameter, Option


def pair(kind: type, separator: str, example: str) -> Callable[[str], tuple[Any, Any]]:
    """A parser of two numbers in one word."""

    def parse(text: str) -> tuple[Any, Any]:
        try:
            first, second = map(kind, text.lower().split(separator))
        except ValueError:
            raise BadParameter(f"give two numbers, as in {example}, not {text!r}.") from None
        return first, second

    return parse


def sizes(text: str) -> tuple[int, ...]:
    parts = text.split(",")
    if not all(part.strip().isdecimal() for part in parts):
        raise BadParameter(f"give whole numbers, as in 500 or 500,500,2000, not {text!r}.")
    return tuple(map(int, parts))


def out_option(metavar: str, text: str) -> Any:
    return Option("--out", "-o", metavar=metavar, help=text)


ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A saved model or a checkpoint.")]
DataFile = Annotated[
    Path,
    Argument(metavar="DATA", help="A table, an alignment, an array or a folder of images."),
]
_FORMATS = "A .csv, .tsv, .txt, .fasta, .npy{} file. By default, CSV is printed."
RowsFile = Annotated[Path | None, out_option("FILE", _FORMATS.format(", .parquet or .png"))]
TableFile = Annotated[Path | None, out_option("FILE", _FORMATS.format(" or .parquet"))]
ListFile = Annotated[Path | None, out_option("FILE", "A .csv or .tsv file, or standard output.")]
Force = Annotated[bool, Option("--force", help="Replace existing output.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Seed = Annotated[int | None, Option(min=0, metavar="N", help="Makes the result repeatable.")]
Target = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="The column of labels or values, by name or position from 0."),
]
Labels = Annotated[
    Path | None,
    Option(metavar="FILE", help="A label or value for each row, if DATA has no such column."),
]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="The encoding of text, such as cp1252. By default, UTF-8."),
]
Columns = Annotated[
    str | None,
    Option(metavar="USER,ITEM[,RATING]", help="A ratings file's columns, by name or position."),
]
VocabularyFile = Annotated[
    Path | None,
    Option(metavar="FILE", help="Each column's word, one a line, for a topic model of counts."),
]
Weighting = Annotated[
    bool,
    Option(
        "--weighting/--no-weighting",
        help="Whether an alignment's sequences that are 80% alike share one weight.",
    ),
]
ImageShape = tuple[int, int] | None
Shape = Annotated[
    Any,
    Option(
        parser=pair(int, "x", "6x10"),
        metavar="HEIGHTxWIDTH",
        help="In a picture, draw each row as an image of this size.",
    ),
]


@dataclass(frozen=True)
class Reader:
    """The flags that say how to read a data file."""

    drop: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN", help="Leave out a column, by name or position from 0. Repeatable."
        ),
    ] = None
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")
    ] = None
    separator: Annotated[
        str, Option(metavar="CHARACTER", help="What is between cells; also 'tab' or 'space'.")
    ] = "auto"
    decimal: Annotated[str, Option(metavar="MARK", help="The decimal mark: '.' or ','.")] = "auto"
    categorical: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Read a column's numbers as categories. Repeatable."),
    ] = None
    missing: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="Another spelling of a missing cell, as -999. Repeatable."),
    ] = None
    encoding: Encoding = None
    variable: Annotated[
        str | None,
        Option(metavar="NAME", help="The array of an HDF5, MATLAB or .npz file, or a sheet."),
    ] = None

    def __call__(self, path: Path, targets: Sequence[str] = (), required: bool = True) -> Any:
        """The features, and the targets or None."""
        return self.contents(path, targets, required)[:2]

    @property
    def given(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if x != getattr(Reader, name)}

    def only(self, names: Sequence[str], kind_and_fix: str) -> dict[str, Any]:
        """The flags that were `given`, for a kind of file that takes no others than `names`."""
        if other := next((name for name in self.given if name not in names), None):
            raise ValueError(f"--{other} does not apply to {kind_and_fix}")
        return self.given

    def contents(
        self, path: Path, targets: Sequence[str] = (), required: bool = True, **more: Any
    ) -> Any:
        from harmonium._io.pixels import ImageFormat, files_of, image_rows
        from harmonium._io.reading import read_file
        from harmonium._io.request import Targets

        read = read_file(path, **self.given, targets=Targets(targets, required), **more)
        if read.image_shape and not files_of(read.rows):  # a stack in an array, now flat
            return read._replace(rows=image_rows(read.rows, ImageFormat.of_stack(read.image_shape)))
        return read


@dataclass(frozen=True)
class Sources:
    """The files that a command was given, and how to read them."""

    data: Path
    read: Reader
    targets: Sequence[str] = ()
    labels: Sequence[Path] = ()  # of `data`, and then of `validation`
    validation: Path | None = None
    unlabeled: Path | None = None
    columns: str | None = None
    series: str | None = None
    time: str | None = None

    @property
    def labels_of_data(self) -> Path | None:
        return next(iter(self.labels), None)


class Vocabulary(NamedTuple):
    path: Path | None
    encoding: str | None


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags of `Reader`, which reach it as one argument, `read`."""
    flags = signature(Reader).parameters

    @wraps(command)
    def with_flags(**given: Any) -> None:
        command(read=Reader(**{name: given.pop(name) for name in flags}), **given)

    parameters = {**signature(command).parameters, **flags}
    del parameters["read"]
    keywords = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in parameters.values()]
    with_flags.__signature__ = Signature(keywords)  # type: ignore[attr-defined]
    return with_flags
