"""Telling a file's format from its content, and naming those that are not read."""

import re
import zipfile

from harmonium._common.limits import check_unpacked
from harmonium._io.opening import Stream, as_utf8, explained

_ZIPPED = {"sparse npz": "format.npy", "xlsx": "xl/workbook.xml"}
_BINARY = {
    "npy": rb"\x93NUMPY",
    "IDX": rb"\0\0[\x08-\x0e]",
    "HDF5": rb"\x89HDF",
    "Parquet": rb"PAR1\x15",
    "MATLAB": rb"MATLAB [57]\.|(?s:[\0-\x34]\0{3}.{8}[\0\1]\0{3}.\0{3}[A-Za-z])",  # or of -v4
}
_TITLE = r"(?:.*+\n){0,10}?\s*+"
_TEXT = {
    "Matrix Market": rf"(?i){_TITLE}%%?MatrixMarket",
    "ARFF": rf"(?i)(\s*%.*\n)*+{_TITLE}@relation\s(?s:.*?)\n\s*@attribute",
    "Stockholm": rf"(?i){_TITLE}# *STOCKHOLM +1\.",
    "Clustal": r"(?i)\s*CLUSTAL ?[WXO2]?\b[^,;|\t\n]*\n"
    rf"|{_TITLE}(CLUSTAL|MUSCLE|PROBCONS|MSAPROBS|Kalign|Biopython)[^,;|\t\n]* alignment",
    # A table may start with > too, as in ">50K,age", but goes on with separators or numbers.
    "FASTA": r"(\s*[;#].*)*+\s*>(ss_|.*+(\s*[;#>].*)*+\s*+(\Z|(?!.*[,;|\t<].*\S).*[A-Za-z-]))"
    rf"|{_TITLE}(>.*\n\s*+([A-Z.-]{{4}}|[A-Za-z.-]{{10}})[A-Za-z.*?\s-]*+(?=>|\Z)){{2}}",
    # A label and its pairs, unless they are all times of day such as 12:30.
    "LIBSVM": r"(\s*#.*\n|[-+.\deE]+ *\n)*+\s*[-+.,\deE]+"
    r"(?=([ \t]+(qid|\d+):[-+.\deE]+)++[ \t]*(#|\n|\Z))(?!([\d\s.-]++:[0-5]\d\b)++\s*\Z)",
}
_UNPACK = "Unpack it, and give the file inside."
_AS_TABLE = "Save the table as CSV, xlsx or Parquet."
_AS_ARRAY = "Save the array with numpy.save."
_AS_FASTA = "Save aligned sequences as FASTA."
# How a file starts, what it is then, and what to do.
_REFUSED = [
    (rb"PK\x03\x04.*opendocument", "an OpenDocument file", _AS_TABLE),
    (rb"PK\x03\x04.{26}(\[Content_Types|_rels/)", "an Office file other than .xlsx", _AS_TABLE),
    (rb"PK\x03\x04", "a zip archive", _UNPACK),
    (rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd", "a bzip2, xz or Zstandard archive", _UNPACK),
    (rb".{257}ustar[\0 ]|7z\xbc\xaf|Rar!\x1a", "a tar, 7-Zip or RAR archive", _UNPACK),
    (rb"\xd0\xcf\x11\xe0", "an old Excel file (.xls), or one with a password", _AS_TABLE),
    (
        rb"# Created by Octave.*(# type: (sparse|\w* ?struct|cell)|# ndims|# name:.*# name:)",
        "Octave's text, and not one plain matrix",
        "Save it again with save -v7.",
    ),
    (rb"CDF[\x01\x02]", "a NetCDF file", _AS_ARRAY),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*", "one image", "Give a folder of images."),
    (rb"%PDF-", "a PDF file", _AS_TABLE),
    (rb"SQLite format 3\0", "an SQLite database", _AS_TABLE),
    (rb"ARROW1\0|FEA1\0", "a Feather or Arrow file", _AS_TABLE),
    (rb"\x80[\x02-\x05]", "a pickle", f"{_AS_TABLE[:-1]}, or an array with numpy.save."),
    (rb"RD[AX]\d\n|X\n\0", "an R data file", _AS_TABLE),
    (rb"\$FL[23]@|<stata_dta>|\0{12}\xc2\xea", "an SPSS, Stata or SAS file", _AS_TABLE),
    (rb'.{4}\0{4}\{"', "a safetensors file, such as a saved model", "Give a file of data here."),
    (
        rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*(\{|\[\s*[-\d"])|\[[-\d.,\s]+\]\s*(\n|\Z))',
        "JSON",
        _AS_TABLE,
    ),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)\b", "XML or HTML", _AS_TABLE),
    (rb"@[^\n]*\n[ACGTN\r]+\n\+", "FASTQ", _AS_FASTA),
    (rb"(?i)#NEXUS|\s*(!!\w+_MULTIPLE_ALIGNMENT|PileUp\s*\n)", "NEXUS or MSF", _AS_FASTA),
    (rb" *\d+ +\d+ *\r?\n\S+ +[A-Z?-]{10}[A-Z?\r -]*(\n|\Z)", "PHYLIP", _AS_FASTA),
    (
        rb"##fileformat=VCF|BCF\x02|\x6c\x1b\x01",
        "a VCF or PLINK file",
        "Save the genotypes as a table of numbers, with one sample a row.",
    ),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the data with git lfs pull."),
]


def identified(stream: Stream, encoding: str | None) -> tuple[str, bytes]:
    """The name of the format and, unless it is binary, its text in UTF-8."""
    start = stream.peek(512)[:512]
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        with explained("archive"), zipfile.ZipFile(stream) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
        if not sizes:
            raise ValueError(f"it is an empty archive. {_AS_ARRAY}")
        check_unpacked(sum(sizes.values()))
        stream.seek(0)
        if kind := next((name for name in _ZIPPED if _ZIPPED[name] in sizes), None):
            return kind, b""
        if all(name.endswith(".npy") for name in sizes):
            return "npz", b""
    for signature, name, fix in _REFUSED:
        if re.match(signature, start, re.DOTALL):
            raise ValueError(f"it is {name}. That format is not read. {fix}")
    if kind := next((name for name in _BINARY if re.match(_BINARY[name], start)), None):
        return kind, b""
    text = as_utf8(stream, encoding)
    return next((name for name in _TEXT if re.match(_TEXT[name].encode(), text)), "table"), text
