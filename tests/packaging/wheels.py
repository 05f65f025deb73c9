from onnxide_build.archives import write_zip


def pure_wheel(folder, name, version, files):
    path = folder / f"{name}-{version}-py3-none-any.whl"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    write_zip(path, {**files, f"{name}-{version}.dist-info/METADATA": metadata.encode()})
    return path
