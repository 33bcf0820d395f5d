// One triangle that covers the viewport. A flat output would be exact, but Direct3D and Metal only emulate it.
out float instance_number;

void main() {
    instance_number = float(gl_InstanceID);
    gl_Position = vec4(vec2(gl_VertexID & 1, gl_VertexID >> 1) * 4. - 1., 0, 1);
}
