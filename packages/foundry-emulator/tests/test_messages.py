"""What a message may hold, on its way in and on its way out."""

import base64
import random

import pytest

from foundry_emulator import Call, Commentary
from foundry_emulator.output import MessageWriter, Output
from foundry_emulator.tools.base import Passage
from support.documents import pdf

PNG = b"\x89PNG\r\n\x1a\n"


def data_uri(media_type, data):
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def send(api, *parts):
    content = [{"type": "input_text", "text": "What is the code?"}, *parts]
    return api.respond(input=[{"role": "user", "content": content}])


def test_the_model_gets_images_as_they_are_and_pdfs_as_text(api, script):
    model = script("Seen.")
    image = data_uri("image/png", PNG)
    document = data_uri("application/pdf", pdf("The code is 71."))
    send(
        api,
        {"type": "input_image", "image_url": image},
        {"type": "input_image", "file_id": api.upload("a.png", PNG)},
        {"type": "input_file", "filename": "a.pdf", "file_data": document},
        {"type": "input_file", "file_id": api.upload("b.pdf", pdf("The code is 72."))},
    ).raise_for_status()
    _, *images, first, second = model.prompts[0].messages[0]["content"]
    assert [part["image_url"]["url"] for part in images] == [image, image]
    assert first["text"].strip() == "Attached file a.pdf:\nThe code is 71."
    assert second["text"].strip() == "Attached file b.pdf:\nThe code is 72."


def test_the_stand_in_quotes_a_pdf_and_admits_that_it_cannot_see(api):
    image = {"type": "input_image", "image_url": data_uri("image/png", PNG)}
    document = {"type": "input_file", "file_id": api.upload("b.pdf", pdf("The code is 72."))}
    text = send(api, image, document).json()["output"][0]["content"][0]["text"]
    assert "The code is 72." in text
    assert "cannot see" in text


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"type": "input_image", "image_url": data_uri("image/png", b"text")}, "not a PNG"),
        ({"type": "input_image", "image_url": "data:image/png;base64,!"}, "not valid base64"),
        ({"type": "input_image", "image_url": "https://shop.test/a.png"}, "does not support"),
        ({"type": "input_image", "file_id": "assistant-none"}, "not found"),
        ({"type": "input_file", "file_data": data_uri("text/csv", b"a,b")}, "Only a PDF"),
        ({"type": "input_file", "file_data": data_uri("a/b", b"%PDF-")}, "needs a filename"),
        ({"type": "input_audio"}, "input_audio"),
    ],
)
def test_a_part_that_no_model_could_use_is_refused(api, part, message):
    assert message in send(api, part).json()["error"]["message"]


def test_what_comes_before_a_call_is_commentary(api, script):
    search = Call("web_search", {"query": "a"})
    script([Commentary("First."), search], ["Second.", search], "Done.")
    output = api.respond(input="Go", tools=[{"type": "web_search"}]).json()["output"]
    phases = [item["phase"] for item in output if item["type"] == "message"]
    assert phases == ["commentary", "commentary", "final_answer"]


def test_a_citation_leaves_a_marker_in_json(api, script):
    tool = {"type": "file_search", "vector_store_ids": [api.indexed_store(a="Hats.")]}
    script(Call("file_search", {"query": "hats"}), {"sells": "hats[doc1]"})
    answer = api.respond(input="JSON", tools=[tool], text={"format": {"type": "json_object"}})
    (part,) = answer.json()["output"][-1]["content"]
    assert part["text"] == '{"sells":"hats\ue200filecite\ue202turn0file0\ue201"}'
    assert [cited["filename"] for cited in part["annotations"]] == ["a.md"]


@pytest.mark.parametrize("seed", range(30))
def test_a_marker_is_found_wherever_the_stream_is_cut(seed):
    text = "a [b] c[doc1]. [doc9] [do"
    cuts = sorted(random.Random(seed).sample(range(len(text)), 8))
    output = Output({"id": "r"}, [])
    writer = MessageWriter(output, [Passage("", {"type": "file_citation"})], "final_answer")
    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
        writer.write(text[start:end])
    writer.close()
    (part,) = output.items[0]["content"]
    assert part["text"] == "a [b] c. [doc9] [do"
    assert [cited["index"] for cited in part["annotations"]] == [7]


@pytest.mark.slow
def test_an_images_url_has_a_limit(api):
    image = {"type": "input_image", "image_url": "data:image/jpeg;base64,/9j/" + "A" * 20_971_520}
    assert api.respond(input=[{"role": "user", "content": [image]}]).status_code == 400
