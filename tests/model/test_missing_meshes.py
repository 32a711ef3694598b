"""A missing mesh is rejected if its geom can collide."""

import mujoco
import pytest
from models import SINGLE, URDF, create_link, create_mjcf, load_test_plant

from mbgen import init, load_problem
from mbgen.model import ContactError
from mbgen.task import load_plant, serialize_problem

ASSET = '<asset><mesh name="wall" file="wall.obj"/></asset>'
WALL = '<geom name="wall" type="mesh" mesh="wall" mass="0"/>'
MASKED_WALL = WALL.replace("/>", ' contype="2" conaffinity="2"/>')
PAIR = '<contact><pair geom1="wall" geom2="a"/></contact>'
EXCLUDE = '<contact><exclude body1="a" body2="fixture"/></contact>'
FIXTURE = f'<body name="fixture">{WALL}</body>'
WALL_ON_CHILD = create_link(children=create_link(children=WALL, name="b"))


def create_flag(name):
    return f'<option><flag {name}="disable"/></option>'


@pytest.fixture
def write_model(tmp_path):
    def write_model(bodies=WALL + SINGLE, elements=""):
        (path := tmp_path / "wall.xml").write_text(
            create_mjcf(bodies, extra_elements=ASSET + elements)
        )
        return path

    return write_model


@pytest.mark.parametrize(
    ("bodies", "elements"),
    [
        (WALL + SINGLE, ""),
        (FIXTURE + SINGLE, '<compiler fusestatic="true"/>'),
        (MASKED_WALL + SINGLE, PAIR),
        (WALL_ON_CHILD, create_flag("filterparent")),
    ],
    ids=["world", "fused body", "explicit pair", "no parent filter"],
)
def test_missing_collision_mesh_requires_drop_contacts(write_model, bodies, elements):
    path = write_model(bodies, elements)
    with pytest.raises(ContactError, match=r"wall\.obj is missing .* geom a .*drop_contacts"):
        load_test_plant(path)
    assert load_test_plant(path, "overrides.drop_contacts = true").mismatch < 1e-9


@pytest.mark.parametrize(
    ("bodies", "elements"),
    [
        (WALL + SINGLE, create_flag("contact")),
        (WALL + SINGLE, create_flag("constraint")),
        (MASKED_WALL + SINGLE, ""),
        (FIXTURE + SINGLE, EXCLUDE),
        (create_link(children=WALL), ""),
        (WALL_ON_CHILD, ""),
    ],
    ids=["contact flag", "constraint flag", "mask", "exclude", "same body", "parent"],
)
def test_missing_mesh_that_cannot_collide_is_accepted(write_model, bodies, elements):
    assert load_test_plant(write_model(bodies, elements)).mismatch < 1e-9


def test_missing_mesh_in_spec_is_rejected(write_model):
    with pytest.raises(ContactError, match=r"wall\.obj is missing"):
        load_test_plant(mujoco.MjSpec.from_file(str(write_model())))


def test_stored_problem_loads_unless_a_change_enables_contacts(write_model):
    dropped = load_test_plant(write_model(), "overrides.drop_contacts = true").problem
    enabled = load_problem(dropped, ["overrides.drop_contacts=false"])
    assert load_plant(enabled, stored=enabled).layout.joints == ("a",)
    with pytest.raises(ContactError):
        load_plant(enabled, stored=dropped)


def test_init_drops_contacts_with_a_note(tmp_path):
    (tmp_path / "cart.urdf").write_text(URDF)
    result = init(tmp_path / "cart.urdf", tmp_path)
    assert any("rail.stl is missing and could touch geom" in note for note in result.notes)
    assert load_plant(load_problem(result.problem_file)).problem.overrides.drop_contacts


def test_unreadable_mesh_counts_as_missing(write_model, tmp_path):
    (tmp_path / "wall.obj").write_text("v 0 0 0\n")
    with pytest.raises(ContactError, match=r"wall\.obj is not a valid binary STL or OBJ"):
        load_test_plant(write_model())
    problem = load_test_plant(write_model(), "overrides.drop_contacts = true").problem
    assert list(serialize_problem(problem)[1]) == ["wall.xml"]
