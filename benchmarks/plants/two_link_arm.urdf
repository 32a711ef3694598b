<?xml version="1.0"?>
<robot name="two_link_arm">
  <link name="base"/>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0 -0.15"/>
      <mass value="1.2"/>
      <inertia ixx="0.0095" iyy="0.0095" izz="0.0006" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <link name="forearm">
    <inertial>
      <origin xyz="0 0 -0.14"/>
      <mass value="0.8"/>
      <inertia ixx="0.0048" iyy="0.0048" izz="0.0003" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="shoulder" type="revolute">
    <parent link="base"/>
    <child link="upper_arm"/>
    <origin xyz="0 0 0.7"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.57" upper="2.6" effort="12" velocity="6"/>
    <dynamics damping="0.1"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="0 0 -0.3"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.4" upper="2.4" effort="4" velocity="8"/>
    <dynamics damping="0.05"/>
  </joint>
</robot>
