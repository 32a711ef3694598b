"""Minimal problems that build: a sliding mass, with its motor in an included file."""

MODEL = """<mujoco>
  <option timestep="0.1"/>
  <worldbody>
    <body>
      <joint name="x" type="slide" axis="1 0 0" damping="0.1"/>
      <geom size="0.1" mass="1"/>
    </body>
  </worldbody>
  <include file="parts/motor.xml"/>
</mujoco>
"""
MOTOR = '<mujoco><actuator><motor name="force" joint="x" ctrlrange="-2 2"/></actuator></mujoco>\n'
PROBLEM = """name = "tiny"
model = "mass.xml"
rate_hz = 10
horizon_s = {seconds}

[states]
x = {{ weight = 10, start = [-{distance}, {distance}] }}
x_vel = {{ weight = 1, start = [-1, 1] }}

[inputs]
force = {{ weight = 0.1 }}

[success]
within_s = {seconds}
hold_s = 0.2
"""


def write_tiny_problem(directory, saturating=False):
    """Write the problem into `directory`, and return the path of the problem file.

    LQR alone solves it, unless `saturating` widens the initial states until the motor saturates.
    """
    (directory / "parts").mkdir(parents=True)
    (directory / "parts" / "motor.xml").write_text(MOTOR)
    (directory / "mass.xml").write_text(MODEL)
    sizes = {"seconds": 6, "distance": 6} if saturating else {"seconds": 3, "distance": 1}
    (directory / "tiny.toml").write_text(PROBLEM.format(**sizes))
    return directory / "tiny.toml"


def read_output_files(directory):
    """Return the bytes of each file in `directory` by relative path, excluding `.mbgen`."""
    paths = (path for path in directory.rglob("*") if path.is_file() and ".mbgen" not in path.parts)
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def replace_in_file(path, old, new):
    """Replace `old`, which must occur, with `new` in the file at `path`."""
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
