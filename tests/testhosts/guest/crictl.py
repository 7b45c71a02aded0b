#!/usr/bin/python3
"""A stand-in for crictl: the sub-commands that kubespray and kubestrata call with containerd, as real CRI calls."""

from __future__ import annotations

import argparse
import re
from collections import defaultdict
from typing import Any

import grpc

Message = dict[int, list[Any]]
RUNNING = 1


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(*fields: bytes | int) -> bytes:
    """A protobuf message whose fields are numbered from 1."""
    return b"".join(
        varint(tag << 3) + varint(value)
        if isinstance(value, int)
        else varint(tag << 3 | 2) + varint(len(value)) + value
        for tag, value in enumerate(fields, 1)
    )


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    if data[position] < 128:
        return data[position], position + 1
    rest, end = read_varint(data, position + 1)
    return data[position] & 127 | rest << 7, end


def decode(data: bytes) -> Message:
    """Field number to values. The CRI's lists hold only varints and length-delimited fields."""
    message: Message = defaultdict(list)
    position = 0
    while position < len(data):
        key, position = read_varint(data, position)
        value, position = read_varint(data, position)
        if key & 7 == 2:
            message[key >> 3].append(data[position : position + value])
            position += value
        else:
            message[key >> 3].append(value)
    return message


def call(method: str, *fields: bytes | int) -> Message:
    service = "ImageService" if "Image" in method else "RuntimeService"
    options = [("grpc.default_authority", "localhost")]
    with grpc.insecure_channel("unix:///run/containerd/containerd.sock", options) as channel:
        return decode(channel.unary_unary(f"/runtime.v1.{service}/{method}")(encode(*fields), timeout=300))


def listing(method: str) -> list[Message]:
    return [decode(item) for item in call(method)[1]]


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="crictl (stand-in)")
    top.add_argument("-t", dest="connect_timeout")
    add = top.add_subparsers(dest="command", required=True).add_parser
    add("completion")
    add("pull").add_argument("image")
    add("images").add_argument("--verbose", action="store_true", required=True)
    containers = add("ps")
    containers.add_argument("-q", "--quiet", action="store_true", required=True)
    containers.add_argument("--name", default="")
    pods = add("pods")
    pods.add_argument("-q", action="store_true", required=True)
    pods.add_argument("--name", default="")
    pods.add_argument("--namespace", default="")
    for name in ("stop", "stopp", "rm", "rmp"):
        command = add(name)
        command.add_argument("ids", nargs="*", type=str.encode)
        command.add_argument("-a", dest="all", action="store_true")
        command.add_argument("-f", dest="force", action="store_true")
        command.add_argument("-t", "--timeout", dest="grace", type=int, default=0)
    return top


def stop_or_remove(args: argparse.Namespace) -> None:
    pods = args.command in ("stopp", "rmp")
    remove = args.command in ("rm", "rmp")
    ids = [item[1][0] for item in listing("ListPodSandbox" if pods else "ListContainers")] if args.all else args.ids
    for target in ids:
        if args.force or not remove:
            _ = call("StopPodSandbox", target) if pods else call("StopContainer", target, args.grace)
        if remove:
            call("RemovePodSandbox" if pods else "RemoveContainer", target)


def main() -> None:
    args = parser().parse_args()
    if args.command == "completion":
        print("# The stand-in crictl has no completion.")
    elif args.command == "pull":
        call("PullImage", encode(args.image.encode()))
    elif args.command == "images":
        for image in listing("ListImages"):
            for tag in image[2]:
                print("RepoTags:", tag.decode())
    elif args.command == "ps":
        for container in listing("ListContainers"):
            if container[6] == [RUNNING] and re.search(args.name, decode(container[3][0])[1][0].decode()):
                print(container[1][0].decode())
    elif args.command == "pods":
        for pod in listing("ListPodSandbox"):
            metadata = decode(pod[2][0])
            if re.search(args.name, metadata[1][0].decode()) and re.search(args.namespace, metadata[3][0].decode()):
                print(pod[1][0].decode())
    else:
        stop_or_remove(args)


if __name__ == "__main__":
    main()
