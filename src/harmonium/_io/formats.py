"""Telling a file's format from its content, and naming those that are not read."""

import re
import zipfile

from harmonium._io.libraries import explained
from harmonium._io.limits import check_unpacked
from harmonium._io.opening import Stream, as_utf8

_ZIPPED = {"npz": "format.npy", "xlsx": "xl/workbook.xml"}
_BINARY = {"npy": rb"\x93NUMPY", "IDX": rb"\0\0", "Parquet": rb"PAR1\x15", "MATLAB": rb"MATLAB 5\."}
_TEXT = {
    "Matrix Market": r"(?i)%%MatrixMarket",
    "ARFF": r"(?i)(\s*%.*\n)*\s*@relation\s",
    "Stockholm": r"\s*# STOCKHOLM",
    "Clustal": r"\s*(CLUSTAL|MUSCLE|PROBCONS|MSAPROBS|Kalign) .*align",
    # A table may start with > too, as in ">50K,age", but goes on with separators or numbers.
    "FASTA": r"(\s*[;#].*)*+\s*>(ss_|.*+(\s*[;#>].*)*+\s*+(\Z|(?!.*[,;|\t<].*\S).*[A-Za-z-]))",
    # A label and its pairs, unless they are all times of day such as 12:30.
    "LIBSVM": r"(\s*#.*\n|[-+.\de]+ *\n)*+\s*[-+.,\de]+"
    r"(?=([ \t]+(qid|\d+):[-+.\deE]+)++[ \t]*(#|\n|\Z))(?!([\d\s.-]++:[0-5]\d\b)++\s*\Z)",
}
_REFUSED = {
    "a zip archive, and not a sparse matrix from scipy.sparse.save_npz": rb"PK\x03\x04",
    "a bzip2, xz or Zstandard archive": rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    "a tar, 7-Zip or RAR archive": rb".{257}ustar[\0 ]|7z\xbc\xaf|Rar!\x1a",
    "an old Excel file (.xls), or one with a password": rb"\xd0\xcf\x11\xe0",
    "a MATLAB 7.3 file, not one saved with -v7": rb"MATLAB 7\.3",
    "an HDF5 or NetCDF file": rb"\x89HDF|CDF[\x01\x02]",
    "one image, not a folder of images": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*",
    "a PDF file": rb"%PDF-",
    "an SQLite database": rb"SQLite format 3\0",
    "a Feather or Arrow file": rb"ARROW1\0|FEA1\0",
    "a pickle": rb"\x80[\x02-\x05]",
    "an R data file": rb"RD[AX]\d\n|X\n\0",
    "an SPSS, Stata or SAS file": rb"\$FL[23]@|<stata_dta>|\0{12}\xc2\xea",
    "a safetensors file, such as a saved model": rb'.{4}\0{4}\{"',
    "JSON": rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*(\{|\[\s*[-\d"])|\[[-\d.,\s]+\]\s*(\n|\Z))',
    "XML or HTML": rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)\b",
    "FASTQ, VCF or NEXUS": rb"@[^\n]*\n[ACGTN\r]+\n\+|##fileformat=VCF|#NEXUS",
}


def identified(stream: Stream, encoding: str | None) -> tuple[str, bytes]:
    """The name of the format and, unless it is binary, its text in UTF-8."""
    start = stream.peek(512)[:512]
    if start.startswith(b"PK\x03\x04"):
        with explained("archive"), zipfile.ZipFile(stream) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
        check_unpacked(sum(sizes.values()))
        stream.seek(0)
        if kind := next((name for name in _ZIPPED if _ZIPPED[name] in sizes), None):
            return kind, b""
    if kind := next((name for name in _REFUSED if re.match(_REFUSED[name], start, re.S)), None):
        raise ValueError(
            f"it is {kind}, which is not read. Unpack an archive, and save a table as CSV, xlsx or "
            "Parquet, an array with numpy.save, or aligned sequences as FASTA."
        )
    if kind := next((name for name in _BINARY if re.match(_BINARY[name], start)), None):
        return kind, b""
    text = as_utf8(stream, encoding)
    return next((name for name in _TEXT if re.match(_TEXT[name].encode(), text)), "table"), text
