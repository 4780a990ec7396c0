import gzip
import io

import pandas as pd
import pytest

from harmonium._io.ratings import read_ratings

ROWS = [[1, 31, 2.5], [1, 47, 4.0], [2, 31, 0.5]]
CLEAN = (
    "userId,movieId,rating,timestamp\n1,31,2.5,964982703\n1,47,4,964981247\n2,31,0.5,964982224\n"
)
BARE = CLEAN.partition("\n")[2]


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "ratings").write_bytes(text if isinstance(text, bytes) else text.encode())
        columns = read_ratings(tmp_path / "ratings", **options)[:3]
        return list(map(list, zip(*(c.tolist() for c in columns if c is not None), strict=True)))

    return read


SAME = {
    "ratings.csv": CLEAN,
    "u.data": BARE.replace(",", "\t"),
    "ratings.dat": BARE.replace(",", "::"),
    "spaces": BARE.replace(",", "  "),
    "gzip": gzip.compress(CLEAN.encode()),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "padding": CLEAN.replace(",", " , ").replace("\n", " \n\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n") + ",,,,,\n",
    "quoted": '"user","item","rating"\n"1","31","2.5"\n"1","47","4"\n"2","31","0.5"',
    "title": "Ratings, May\n\n" + CLEAN,
    "another order": " RATING ,Movie ID,user_id\n2.5,31,1\n4,47,1\n0.5,31,2\n",
    "a note": "note,Book title,customer,stars\nx,31,1,2.5\nx,47,1,4\nx,31,2,0.5\n",
    "other names": "who,what,verdict\n1,31,2.5\n1,47,4\n2,31,0.5\n",
    "pandas": ",a,b,c\n0,1.0,31.0,2.5\n1,1.0,47.0,4\n2,2.0,31.0,0.5\n",
    "R": '"user" "item" "rating"\n"1" 1 31 2.5\n"2" 1 47 4\n"3" 2 31 0.5\n',
    "dates": "1,31,2024-01-02,2.5\n1,47,2024-01-02,4\n2,31,2024-01-03,0.5\n",
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_variants_give_the_clean_result(read, text):
    assert read(text) == ROWS


@pytest.mark.parametrize(
    ("write", "library"), [("to_excel", "openpyxl"), ("to_parquet", "pyarrow")]
)
def test_workbooks_and_parquet_give_the_clean_result(read, write, library):
    pytest.importorskip(library)
    content = io.BytesIO()
    getattr(pd.read_csv(io.StringIO(CLEAN)), write)(content, index=False)
    assert read(content.getvalue()) == ROWS


def test_an_encoding_can_be_given(read):
    assert read(b"user,item\nZo\xeb,1\n", encoding="cp1252") == [["Zoë", 1]]


def test_text_ids_stay_as_spelt(read):
    text = 'user,isbn,rating\n007,"Up, up",1\n7,034545104X,0\n'
    assert read(text) == [["007", "Up, up", 1], ["7", "034545104X", 0]]


@pytest.mark.parametrize(("item", "other"), [("1.246", "31"), ("NA", "Up")])
def test_a_doubtful_id_gets_a_warning(read, item, other):
    with pytest.warns(UserWarning, match="line 2, column 2"):
        assert read(f"user;item;rating\n1;{item};4\n1;{other};3\n")[0] == [1, item, 4]


def test_long_ids_keep_every_digit(read):
    text = "who,item,rating\n76561197960287931,1,2\n76561197960287932,1,3\n"
    assert [row[0] for row in read(text)] == [76561197960287931, 76561197960287932]


def test_flags_choose_the_columns(read):
    assert read(CLEAN, n_roles=2) == read(BARE, columns=[0, 1]) == [row[:2] for row in ROWS]
    assert read("a,b,c,d\n2.5,x,31,1\n", columns=["d", "C", "a"]) == ROWS[:1]


def test_times_are_no_ratings(read):
    assert read("1,31,964982703\n") == read("user,item,date\n1,31,May\n") == [[1, 31]]


def test_lines_past_those_guessed_from_are_read_and_numbered(read):
    long = CLEAN + "3,4,5,964982703\n" * 10_000
    assert read(long + '\n"ann",5,1,964982703\n')[-2:] == [["3", 4, 5], ["ann", 5, 1]]
    with pytest.raises(ValueError, match=r"line 10005, column 3 \('rating'\): 'five'"):
        read(long + "3,4,five,964982703\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("user,item,rating\n", "below the header"),
        (CLEAN + "3,4\n", "line 5 has 2 cells"),
        (CLEAN + "3,4,NA,1\n", "line 5, column 3 .* no rating"),
        (CLEAN + ",4,1,1\n", "line 5, column 1 .* no user"),
        (CLEAN + "3,NULL,1,1\n", "line 5, column 2 .* no item"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 4\n", "Matrix Market"),
        (CLEAN + CLEAN, "line 5"),
        ("1,31,2,5\n1,47,4,0\n", "--columns"),
        ("user;item;plays\n1;2;1.234\n", "--decimal"),
        ("ann,up\nbob,jaws\n", "--no-header"),
        (b"user,item\nZo\xeb,1\n", "line 2 is not UTF-8"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "#,user,item\n1,7,2\n2,8,3\n",
        "id,user,item\n1,7,2\n2,8,3\n",
        "Likes, March 2024\nuser,item\n7,2\n8,3\n",
    ],
)
def test_row_numbers_and_a_wide_title_are_not_data(tmp_path, text):
    (tmp_path / "r").write_text(text)
    users, items, values, _ = read_ratings(tmp_path / "r")
    assert (users.tolist(), items.tolist(), values) == ([7, 8], [2, 3], None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("user,item,price\n7,2,9\n", "'price' holds ratings"), ("# item,2\n7,2\n", "line 1")],
)
def test_a_doubtful_column_or_header_is_refused(tmp_path, text, cause):
    (tmp_path / "r").write_text(text)
    with pytest.raises(ValueError, match=cause):
        read_ratings(tmp_path / "r")


RECBOLE = (
    "user_id:token\titem_id:token\trating:float\ttimestamp:float\n1\t31\t2.5\t1\n1\t47\t4\t2\n"
)


def test_recboles_types_are_no_part_of_a_name(read):
    pairs = [row[:2] for row in ROWS[:2]]
    assert read(RECBOLE) == ROWS[:2]
    assert read(RECBOLE, columns=["user_id", "item_id:token"]) == pairs
    assert read("timestamp:float\titem_id:token\tuser_id:token\n1\t31\t1\n2\t47\t1\n") == pairs
    assert read("session_id:token,item_id:token,timestamp:float\n1,31,1\n1,47,2\n") == pairs


@pytest.mark.parametrize(
    "header",
    [
        "user_name,user_id,movie_title,movie_id,rating",
        "Username,CustomerID,Book-Title,ISBN,Book-Rating",
        "user,userId,movie,movieId,rating",
        "reviewerName,reviewerID,product,asin,overall",
        "user_name,id_user,song_title,track_uuid,plays",
        "note,user,title,imdb_id,rating",
        "user_name,user_id,anime_name,anime_id,rating",
        "user_name:token,user_id:token,movie_title:token_seq,item_id:token,rating:float",
    ],
)
def test_ids_win_over_names_that_two_may_share(read, header):
    assert read(f"{header}\nAnn,1,Up,31,2.5\nAnn,1,Up,47,4\nAnn,2,Up,31,0.5\n") == ROWS


@pytest.mark.parametrize("other", ["review_id", "rating_id", "genre_id", "artist_id"])
def test_the_ids_of_other_things_are_passed_over(read, other):
    ids = [7, 8, 9] if other.startswith("r") else [7, 7, 7]
    text = f"{other},user,song_title,rating\n" + "{},1,Up,2.5\n{},1,Go,4\n{},2,Up,1\n".format(*ids)
    assert read(text) == [[1, "Up", 2.5], [1, "Go", 4], [2, "Up", 1]]


def test_ids_that_may_be_the_items_or_the_rows_are_asked_about(read):
    with pytest.raises(ValueError, match="'imdb_id' or 'title' holds the items"):
        read("user,title,imdb_id,rating\n1,Up,31,4\n1,Go,47,2\n")


def test_titles_are_no_ratings(read):
    assert read("user_id,title,movie_id\n1,Up,31\n") == [[1, 31]]


@pytest.mark.parametrize("cell", ["-", "#REF!"])
def test_a_placeholder_among_numbered_ids_is_refused(read, cell):
    with pytest.raises(ValueError, match=r"line 3, column 2 .* no item"):
        read(f"user,item\n1,31\n2,{cell}\n")


def test_a_model_of_titles_goes_on_reading_titles(read):
    text = "user,movie_id,title,rating\n1,31,Up,4\n"
    assert read(text, known=["user", "title", "rating"]) == [[1, "Up", 4]]
