"""Read a model file as an XML document."""

from dataclasses import dataclass
from pathlib import Path

from lxml import etree

from mbgen.errors import InputError

_XACRO_PREFIX = "xacro"
# MuJoCo accepts these violations of the XML specification, and many model files have them.
_TOLERATED_ERRORS = ("ERR_HYPHEN_IN_COMMENT", "ERR_RESERVED_XML_NAME", "NS_ERR_", "WAR_")


@dataclass(frozen=True)
class XmlFile:
    text: str
    root: etree._Element
    is_complete: bool
    """Whether `root` has all of `text`. After one fatal error, the parser may hide others."""

    @property
    def is_urdf(self) -> bool:
        return bool(self.root.tag.rpartition("}")[2] == "robot")


def read_xml_file(path: Path) -> XmlFile:
    """Read and parse the MJCF or URDF file at `path`. Raise `InputError` if it is neither.

    The syntax of an MJCF file is left for MuJoCo's more lenient parser to check.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(
            f"Cannot read the model {path}: {error.strerror}. "
            "Give `model` as a path relative to the problem file."
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    if not text.strip():
        raise InputError(f"{path} is empty. Give an MJCF or URDF file.")

    parser = etree.XMLParser(recover=True, resolve_entities=False, encoding="utf-8")
    root = etree.fromstring(text.encode(), parser)
    if root is None:
        raise InputError(f"{path} has no XML element. Give an MJCF or URDF file.")
    if any(map(_is_xacro_element, root.iter(etree.Element))):
        raise InputError(f"{path} has xacro macros. Expand them first: xacro FILE > robot.urdf")
    file = XmlFile(text, root, is_complete=not parser.error_log.filter_from_fatals())
    for entry in parser.error_log if file.is_urdf else ():
        if not entry.type_name.startswith(_TOLERATED_ERRORS):
            raise InputError(
                f"{path} is not valid XML: {entry.message.strip()}, at line {entry.line}. "
                "Correct that line."
            )
    return file


def _is_xacro_element(element: etree._Element) -> bool:
    """An undeclared prefix remains part of the tag."""
    return bool(element.prefix == _XACRO_PREFIX or element.tag.startswith(f"{_XACRO_PREFIX}:"))
