"""Prints as JSON what other people's programs read in an export. usage: KIND PATH"""

import json
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from junitparser import JUnitXml
from prometheus_client import parser
from prometheus_client.openmetrics import parser as strict_parser


def samples(families):
    return {
        family.name: [{**it.labels, "value": float(it.value)} for it in family.samples]
        for family in families
    }


def openmetrics(path):
    return samples(strict_parser.text_string_to_metric_families(path.read_text()))


def node_exporter(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [
        "prometheus-node-exporter",
        f"--web.listen-address={address}",
        "--collector.disable-defaults",
        "--collector.textfile",
        f"--collector.textfile.directory={folder}",
    ]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command) as server:
        try:
            while server.poll() is None:
                try:
                    text = opener.open(f"http://{address}/metrics").read().decode()
                    return samples(parser.text_string_to_metric_families(text))
                except urllib.error.HTTPError:
                    raise
                except urllib.error.URLError:
                    time.sleep(0.1)
            sys.exit("node_exporter ended")
        finally:
            server.terminate()


def junit(path):
    return {
        case.name: [
            case.classname,
            type(case.result[0]).__name__.lower() if case.result else "passed",
        ]
        for suite in JUnitXml.fromfile(str(path))
        for case in suite
    }


readers = {it.__name__: it for it in [openmetrics, node_exporter, junit]}
print(json.dumps(readers[sys.argv[1]](Path(sys.argv[2]))))
