"""Sample table files: one table in many formats, locales and layouts, and an ARFF file."""

import csv
import datetime
import gzip
import io
import json
import unicodedata

import polars as pl
import xlsxwriter

SAMPLE_HEADER = ["Región", "Código", "Renta", "Tasa", "Día", "Clase"]
SAMPLE_ROWS = [
    ["São Paulo", "007", 15900, 2241.9, datetime.date(2023, 2, 26), "+"],
    ["NA", "310", 3904, 1033.84, datetime.date(2023, 1, 7), "+"],
    ["Logroño", "042", 1234567, None, datetime.date(2023, 12, 28), "-"],
    ["None", "007", 950, -0.5, None, "-"],
]
SAMPLE_FRAME = pl.DataFrame(SAMPLE_ROWS, SAMPLE_HEADER, orient="row")


def format_csv(
    separator=",", format_number=str, format_date=str, null_value="", quoting=csv.QUOTE_MINIMAL
):
    """Format `SAMPLE_HEADER` and `SAMPLE_ROWS` as delimited text."""

    def format_cell(value):
        if value is None:
            return null_value
        if isinstance(value, str):
            return value
        if isinstance(value, datetime.date):
            return format_date(value)
        return format_number(value)

    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator, lineterminator="\n", quoting=quoting)
    writer.writerow(SAMPLE_HEADER)
    writer.writerows([format_cell(value) for value in row] for row in SAMPLE_ROWS)
    return buffer.getvalue()


def make_number_formatter(thousands_separator, decimal_separator):
    separators = {ord(","): thousands_separator, ord("."): decimal_separator}
    return lambda number: f"{number:,}".translate(separators)


def make_date_formatter(date_format):
    return lambda date: date.strftime(date_format)


def build_workbook(rows, first_row=0, preceding_sheets=()):
    """Return the bytes of an XLSX file with `rows` in its last sheet, from index `first_row`."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yyyy"}) as writer:
        for title in preceding_sheets:
            writer.add_worksheet(title).write(0, 0, "About this file")
        sheet = writer.add_worksheet("Datos")
        for row_index, row in enumerate(rows, first_row):
            sheet.write_row(row_index, 0, row)
    return buffer.getvalue()


def capture_bytes(write_to_buffer):
    buffer = io.BytesIO()
    write_to_buffer(buffer)
    return buffer.getvalue()


SPANISH_CSV = format_csv(
    ";", make_number_formatter(".", ","), make_date_formatter("%d/%m/%y")
).replace("\n", "\r\n")
FILE_VARIANTS = {
    "semicolons": format_csv(";"),
    "tabs": format_csv("\t"),
    "bars": format_csv("|"),
    "all quoted": format_csv(quoting=csv.QUOTE_ALL),
    "spaces around quotes": format_csv(quoting=csv.QUOTE_ALL).replace('","', '" , "'),
    "windows line ends": format_csv().replace("\n", "\r\n"),
    "old mac line ends": format_csv().replace("\n", "\r"),
    "mixed line ends": format_csv().replace("+\n", "+\r", 1).replace("-\n", "-\r\n", 1),
    "no last line end": format_csv().rstrip(),
    "sep line": "sep=;\r\n" + format_csv(";"),
    "title": "Informe 2024, región sur\n\n" + format_csv(";"),
    "remark with no gap": "Exported:,2024-01-31\n" + format_csv(),
    "footnote": format_csv() + "\nFuente: INE\n",
    "padded title": "Informe,,,,,\n,,,,,\n" + format_csv(),
    "export details": "Source:,Ledger\nExported:,2024-01-31\n\n" + format_csv(),
    "blank rows": format_csv().replace("+\n", "+\n\n  \n,,,,,\n", 1) + ",,,,,\n\n",
    "totals": format_csv() + "Total,,1255321,3275.24,,\n",
    "empty last column": format_csv().replace("\n", ",\n"),
    "stray spaces": format_csv().replace(",", " , "),
    "no-break spaces": format_csv().replace(" ", "\u00a0").replace(",", "\u00a0,"),
    "decomposed accents": unicodedata.normalize("NFD", format_csv()),
    "decimal commas": format_csv(";", make_number_formatter("", ",")),
    "quoted decimal commas": format_csv(",", make_number_formatter("", ",")),
    "thousands commas": format_csv(",", make_number_formatter(",", ".")),
    "thousands spaces": format_csv(";", make_number_formatter("\u202f", ",")),
    "euros": format_csv(";", lambda number: make_number_formatter(".", ",")(number) + " €"),
    "dollars": format_csv(",", lambda number: f"${number:,}".replace("$-", "-$")),
    "exponents": format_csv(format_number=lambda number: f"{number:.8E}"),
    "day first": format_csv(format_date=make_date_formatter("%d.%m.%Y")),
    "month first": format_csv(format_date=lambda date: f"{date.month}/{date.day}/{date.year}"),
    "month names": format_csv(format_date=make_date_formatter("%d-%b-%y")),
    "spanish months": format_csv(format_date=make_date_formatter("%d de %b de %Y"))
    .replace("Jan", "enero")
    .replace("Dec", "dic."),
    "midnights": format_csv(format_date=make_date_formatter("%Y-%m-%d 00:00:00")),
    "error cells": format_csv(null_value="#DIV/0!"),
    "R's missing": format_csv(null_value="NA"),
    "dashes": format_csv(null_value="-"),
    "question marks": format_csv(null_value="?"),
    "byte order mark": format_csv().encode("utf-8-sig"),
    "utf-16": format_csv("\t").encode("utf-16"),
    "spanish excel": SPANISH_CSV.encode("cp1252"),
    "gzip": gzip.compress(SPANISH_CSV.encode("cp1252")),
    "parquet": capture_bytes(SAMPLE_FRAME.write_parquet),
    "json lines": "".join(json.dumps(row, default=str) + "\n" for row in SAMPLE_FRAME.to_dicts()),
    "workbook": build_workbook([SAMPLE_HEADER, *SAMPLE_ROWS]),
    "workbook report": build_workbook(
        [["Informe"], [], SAMPLE_HEADER, *SAMPLE_ROWS, [], ["Total", None, 1255321]], 2
    ),
    "workbook with n/a": build_workbook(
        [SAMPLE_HEADER, *(["n/a" if cell is None else cell for cell in row] for row in SAMPLE_ROWS)]
    ),
}

SAMPLE_ARFF = r"""% A comment
@RELATION 'loans'
@attribute 'año fiscal' integer [1,10]
@attribute job	{ 'part time', fixed, "a,b", 'it\'s', '?'}
@attribute note string
@attribute day date "yyyy-MM-dd"
@ATTRIBUTE y{1,0}
@data
% rows
1, 'part time', 50%, 2024-01-31, 1  % remark
?,"a,b",'007',?,0

{0 3, 1 'it\'s', 2 x, 3 ?}
"""
