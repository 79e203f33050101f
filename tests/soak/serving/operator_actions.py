"""What the server's operator does meanwhile. Only one client may do these."""

import shutil

import tiny
from client import Actions, Client, expect
from harness import wait_until
from tensor_actions import expect_refusal


def publish_a_version(client: Client) -> None:
    name = client.random.choice(client.repository.CHANGING)
    path = f"/v2/models/{name}/versions/{client.repository.publish(name)}"
    wait_until(lambda: client.server.fetch(path).status == 200)


def publish_a_broken_version(client: Client) -> None:
    """The other clients must not notice."""
    name = client.random.choice(client.repository.CHANGING)
    folder = client.repository.models / name / "999999"
    folder.mkdir()
    (folder / "model.onnx").write_text("This is no model.")
    wait_until(lambda: "999999" in client.server.fetch("/v2/repository/index", "").text)
    shutil.rmtree(folder)


def reload(client: Client) -> None:
    client.triton().client.load_model(client.random.choice(client.repository.CHANGING))


def unload_and_load(client: Client) -> None:
    triton = client.triton()
    triton.client.unload_model("spare")
    expect_refusal(triton, 404, lambda: client.infer(triton, "spare", tiny.row(1)))
    triton.client.load_model("spare")
    expect(client.infer(triton, "spare", tiny.row(1)).as_numpy("y").tolist(), [[5] * 3])


ACTIONS: Actions = {
    publish_a_version: 5,
    publish_a_broken_version: 1,
    reload: 2,
    unload_and_load: 2,
}
