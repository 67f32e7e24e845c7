"""The files in evals/, as people save them."""

import csv
import datetime
import io
import json

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from foundry_agents.evals.datasets import HEADINGS, read_data_sets
from foundry_agents.project import Project

ROWS = [
    ["Question", "Expected Answer", "Must contain", "Notes"],
    ['What is "Łódź", then?', "A city; in Poland.", "19.90\nzł", "Checked in May"],
]


def as_csv(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def as_xlsx(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book)


def saved(book):
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


def read(project, name, content, agent=None):
    project.agent("desk")
    project.write(f"evals/{name}", content)
    data = read_data_sets(Project(project.root), agent=agent)
    return data.cases, data.errors


def notes(project):
    return read_data_sets(Project(project.root)).notes


JSON_ROW = '{"query": %s, "ground_truth": "A city; in Poland.", "contains": [19.90, "zł"]}'
SAVED = {
    "plain.csv": as_csv(ROWS).encode(),
    "excel.CSV": as_csv([["Our questions"], [], *ROWS, [""] * 4], ";").encode("utf-8-sig"),
    "unicode.tsv": as_csv(ROWS, "\t").encode("utf-16"),
    "book.xlsx": as_xlsx(About=[["Kept by the help desk."], ["Add rows."]], Cases=ROWS),
    "lines.jsonl": f"\r\n{JSON_ROW % json.dumps(ROWS[1][0])}\r\n\r\n".encode("utf-8-sig"),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_form_gives_the_same_case(project, name):
    project.write("evals/~$book.xlsx", b"a lock file")
    (case,), errors = read(project, name, SAVED[name])
    assert errors == []
    assert (case.agent, case.ask) == ("desk", ROWS[1][0])
    assert case.expect.answer == ["19.90", "zł"]
    assert case.expect.judge.expected == "A city; in Poland."


@pytest.mark.parametrize(
    ("name", "content", "error"),
    [
        ("a.csv", "Frage,Antwort\nWas?,Das", "a.csv:1: needs one column headed `question`"),
        ("a.csv", "question,contains\nWhat?,x\nWhy?,", "a.csv:3: nothing is expected"),
        ("a.csv", "question,contains\nWhat?,x\n,y", "a.csv:3: the question is missing"),
        ("a.csv", "question,lacks,must contian\nWhat?,x,y", "a.csv:1: nothing would check"),
        ("a.csv", "question,truth,expected\nWhat?,x,y", "a.csv:1: 'truth' and 'expected' could"),
        ("a.csv", "Question,Prompt,lacks\n1,A?,x\n2,B?,x", "a.csv:1: 'Question' and 'Prompt'"),
        ("a.csv", "question,lacks,lacks\nA?,x,y", "a.csv:1: 'lacks' and 'lacks' could"),
        ("a.csv", "Question #,Text,lacks\n1,A?,x", "a.csv:1: needs one column headed"),
        ("a.csv", "Frage,lacks\nA?,x\n\nquestion,lacks\nB?,y", "a.csv:1: needs one column"),
        ("a.csv", "question,lacks\nA?,x\n\nquestion,Has\nB?,y", "a.csv:4: needs one column"),
        ("a.csv", "question,lacks\nA?,x\n\nFrage,contains\nB?,y", "a.csv:4: needs one column"),
        ("a.xlsx", as_xlsx(A=[["Ask", "Lacks"], ["A?", "=C2"]]), "a.xlsx:2: '=C2' is a formula"),
        ("a.xlsx", as_xlsx(A=[["Ask", "Lacks"], ["#REF!", "x"]]), "a.xlsx:2: '#REF!' is a formula"),
        ("a.csv", "question,Does not contain\nA?,x", "a.csv:1: needs one column headed"),
        ("a.csv", "question,lacks\nA?,refund or voucher", "a.csv:2: what the answer must not"),
        ("a.csv", 'question,lacks\nA?,"1177,4821"', "a.csv:2: what the answer must not"),
        ("a.jsonl", '{"ask": "A?", "lacks": "x", "lacks": "y"}', "a.jsonl:1: expected one JSON"),
        ("a.jsonl", '{"ask": "A?", "lacks": "x", "chat_history": [1]}', "a.jsonl: a row is one"),
        ("a.jsonl", '{"ask": "A?", "lacks": "x", "forbiddenWords": [9]}', "a.jsonl: nothing would"),
        ("a.xlsb", "x", "a.xlsb: not a data set"),
        ("a.csv", "question,lacks,agent\nWhat?,x,dsk", "a.csv:2: there is no agent 'dsk'"),
        ("a.csv", "name,question,lacks\nn,A?,x\nN,B?,x", "a.csv:3: the name 'N' is taken"),
        ("a.csv", "question,lacks\n" + "What?,x\n" * 10_001, "a.csv: has more than the limit"),
        ("a.jsonl", '{"ask": "A?", "lacks": "x"}\n{"ask"', "a.jsonl:2: expected one JSON object"),
        ("a.jsonl", '{"ask": ["A?"], "lacks": "x"}', "a.jsonl:1: ask: "),
        ("a.csv", "question,contains,Must not say\nA?,x,y", "a.csv:1: nothing would check"),
        ("a.csv", "question,lacks,Expected keywords\nA?,x,y", "a.csv:1: nothing would check"),
        ("a.jsonl", '{"ask": "A?", "lacks": "x", "not_calls": "y"}', "a.jsonl: nothing would"),
        ("a.csv", 'question,lacks\nA?,"x, y"', "a.csv:2: what the answer must not contain has"),
        ("a.csv", "question,contains\nA?,x\nB?,y\nCost?,1,200", "a.csv:4: has more cells"),
        ("a.csv", "question,lacks,approve\nA?,x,maybe", "a.csv:2: approve: "),
        ("a.csv", "question,contains\n", "a.csv: has no rows"),
        ("a.xls", "x", "a.xls: not a data set"),
        ("a.xlsx", "x", "a.xlsx: "),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "book",
)
def test_an_error_names_its_place(project, name, content, error):
    (found,) = read(project, name, content)[1]
    assert found.startswith(f"evals/{error}")


@pytest.mark.parametrize(
    "heading",
    ["Does not contain", "Never contains", "Cannot contain", "Doesn't say", "bannedWords"],
)
def test_a_column_that_looks_like_an_expectation_is_refused(project, heading):
    (error,) = read(project, "a.csv", f"Question,Must contain,{heading}\nA?,x,y")[1]
    assert f"nothing would check what {heading!r} holds" in error
    assert read(project, "a.csv", f"Question,Must contain,Note: {heading}\nA?,x,y")[1] == []
    assert read(project, "a.csv", f"Question,Must contain,{heading}\nA?,x,")[1] == []


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"question": "When?", "truth": "At nine.", "answer": "At noon."}'),
        ("a.jsonl", '{"query": "When?", "groundtruth": "At nine.", "chat_history": []}'),
        ("a.jsonl", '{"query": "When?", "ground_truth": "At nine.", "response": "At noon."}'),
        ("a.csv", "question,answer,ground_truth\nWhen?,At noon.,At nine."),
        ("a.csv", "question,answer\nWhen?,At nine."),
        ("a.csv", "Question,ExpectedResponse\nWhen?,At nine."),
        ("a.csv", "Question #,Question text,Expected\n1,When?,At nine."),
        ("a.csv", "Owner:,Ines\nVersion:,draft\n\nQuestion,Expected\nWhen?,At nine."),
        ("a.csv", "Questions\n\nTask,Question,Expected,Approved\nHours,When?,At nine.,Ines"),
    ],
)
def test_the_columns_that_are_meant_are_used(project, name, content):
    (case,), errors = read(project, name, content)
    assert errors == []
    assert (case.ask, case.expect.judge.expected, case.approve) == ("When?", "At nine.", None)


def test_an_earlier_answer_never_stands_in_for_a_missing_truth(project):
    lines = ['{"ask": "A?", "truth": "x", "answer": "y"}', '{"ask": "B?", "answer": "y"}']
    (error,) = read(project, "a.jsonl", "\n".join(lines))[1]
    assert error.startswith("evals/a.jsonl:2: nothing is expected")


def test_an_error_in_a_whole_case_reads_as_a_sentence(project):
    lines = ['{"expect": {"answer": "x"}}', '{"ask": "A?", "expect": {"answer": " "}}']
    assert read(project, "a.jsonl", "\n".join(lines))[1] == [
        "evals/a.jsonl:1: a case needs either `ask` and `expect`, or `turns`.",
        "evals/a.jsonl:2: expect.answer.0: this is blank. Fill it in, or remove it.",
    ]


def test_an_error_quotes_no_secret(project):
    project.write(".env", project.read(".env") + "SHOP_API_KEY=s3cr3t-value-123\n")
    project.write("evals/a.csv", "What is the key?,s3cr3t-value-123")
    shown = project.cli("check", status=2).stdout
    assert "What is the key?" in shown
    assert "s3cr3t" not in shown


def test_a_row_is_not_taken_for_headings(project):
    rows = "Type,Method,Question,Lacks\nQuery,Contains,A?,x\nQuery,Contains,B?,y"
    assert [case.ask for case in read(project, "a.csv", rows)[0]] == ["A?", "B?"]


def test_each_table_has_its_own_headings(project):
    cases, errors = read(project, "a.csv", "question,lacks\nA?,x\n\ncontains,question\ny,B?")
    assert errors == []
    found = [(case.ask, case.expect.lacks, case.expect.answer) for case in cases]
    assert found == [("A?", ["x"], []), ("B?", [], ["y"])]


@pytest.mark.parametrize(
    ("cell", "texts"),
    [
        ("- refund\n- voucher", ["refund", "voucher"]),
        ("\u2022refund\n* voucher", ["refund", "voucher"]),
        ("1. refund\n2. voucher", ["refund", "voucher"]),
        ('"refund"; \u201cvoucher\u201d', ["refund", "voucher"]),
        ("['refund', 'voucher']", ["refund", "voucher"]),
        ("a) refund\nb) \u2018voucher\u2019", ["refund", "voucher"]),
        ('"refund; voucher"', ["refund", "voucher"]),
        ('"#N/A"', ["#N/A"]),
        ('"Sorry, no"', ["Sorry, no"]),
        ("-5; 85,000; 1. Mai", ["-5", "85,000", "1. Mai"]),
    ],
)
def test_a_cell_may_list_its_texts_as_people_do(project, cell, texts):
    (case,), _ = read(project, "a.csv", as_csv([["question", "lacks"], ["A?", cell]]))
    assert case.expect.lacks == texts


def test_a_time_is_looked_for_as_it_shows(project):
    book = openpyxl.Workbook()
    book.active.append(["Question", "Must contain", "Must not contain"])
    book.active.append(["When?", datetime.time(10, 40), datetime.time(9, 5)])
    for cell in book.active[2][1:]:
        cell.number_format = "h:mm"
    (case,), _ = read(project, "a.xlsx", saved(book))
    assert (case.expect.answer, case.expect.lacks) == (["10:40"], ["9:05"])


def test_rows_and_columns_that_are_hidden_count(project):
    book = openpyxl.Workbook()
    for row in [["Question", "Contains", "Lacks"], ["A?", "a", "x"], ["B?", "b", "y"]]:
        book.active.append(row)
    book.active.row_dimensions[2].hidden = True
    book.active.column_dimensions["C"].hidden = True
    book.create_sheet("Old").sheet_state = "hidden"
    book["Old"].append(["Question", "Contains"])
    cases, _ = read(project, "a.xlsx", saved(book))
    assert [case.expect.lacks for case in cases] == [["x"], ["y"]]
    assert "evals/a.xlsx:Old: not used, as it is hidden." in notes(project)


def test_all_that_is_not_used_is_named(project):
    project.write("evals/more.pages", b"PK")
    project.write("evals/README.md", "Ours.")
    cases = [["Question", "Lacks", "Verboten"], ["A?", "x", "y"], [None, None, "Later."]]
    content = as_xlsx(Cases=cases, Mehr=[["Frage", "Antwort"], ["Was?", "Das."]])
    assert read(project, "a.xlsx", content)[1] == []
    assert [note.partition(". Save")[0] for note in notes(project)] == [
        "evals/a.xlsx:Mehr: not used, as it has no row of known headings.",
        "evals/a.xlsx:Cases:1: uses 'Question' as question, 'Lacks' as lacks.",
        "evals/a.xlsx:Cases:1: does not use 'Verboten'.",
        "evals/a.xlsx:Cases:3: not used, as it holds only notes.",
        "evals/more.pages: not a data set that can be read",
    ]


def test_a_row_can_attach_and_decide(project):
    rows = ",Question,Lacks,Attachment,Approve\n0,A?,x,a.pdf; b.png,Yes\n1,B?,x,,no\n2,C?,x,,"
    cases, errors = read(project, "a.csv", rows)
    assert errors == []
    assert [case.approve for case in cases] == [True, False, None]
    assert [case.attach for case in cases] == [["a.pdf", "b.png"], [], []]


def test_the_agent_of_a_row(project):
    project.agent("sales")
    rows = "question,lacks,agent\nA?,x,\nB?,x,\nC?,x,DESK"
    assert len(read(project, "a.csv", rows)[1]) == 1
    cases, _ = read(project, "a.csv", rows, agent="sales")
    assert [case.agent for case in cases] == ["sales", "sales", "desk"]
    (project.root / "evals/a.csv").unlink()
    assert read(project, "Sales.csv", rows)[0][0].agent == "sales"


SCALARS = st.none() | st.booleans() | st.integers() | st.text(max_size=5)
KEYS = st.sampled_from([*HEADINGS, "expect", "turns", "pipeline", "notes"])


@given(st.dictionaries(KEYS, SCALARS | st.lists(SCALARS) | st.dictionaries(KEYS, SCALARS)))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
def test_any_row_gives_a_case_or_a_message(project, cells):
    cases, errors = read(project, "a.jsonl", json.dumps(cells))
    assert all(case.all_turns for case in cases)
    assert all(error.startswith("evals/a.jsonl") for error in errors)
    assert cases or errors or "a.jsonl:1: not used" in notes(project)[-1]
