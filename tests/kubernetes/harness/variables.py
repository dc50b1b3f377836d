"""A container's variables, by the kubelet's rules."""

import re


def expand(text, env):
    """`$$` is `$`, and `$(NAME)` a variable if there is one of that name."""

    def replacement(found):
        return "$" if found[0] == "$$" else env.get(found[1], found[0])

    return re.sub(r"\$\$|\$\(([^)]*)\)", replacement, text)


def _field(pod, path):
    kind, key = re.fullmatch(r"metadata\.(\w+)(?:\['(.+)'\])?", path).groups()
    return pod["metadata"][kind][key] if key else pod["metadata"][kind]


def resolve(pod, read_secret):
    env = {}
    for entry in pod["spec"]["containers"][0].get("env", []):
        match entry.get("valueFrom"):
            case None:
                env[entry["name"]] = expand(entry.get("value", ""), env)
            case {"fieldRef": source}:
                env[entry["name"]] = _field(pod, source["fieldPath"])
            case {"secretKeyRef": source}:
                values = read_secret(source["name"])
                if source["key"] in values or not source.get("optional"):
                    env[entry["name"]] = values[source["key"]]
            case other:
                raise NotImplementedError(other)
    return env
