// The camera page and the pages of compiled sites, on each device.
import { CAMERA } from '../pages/camera.mjs';
import { SITES } from '../pages/sites.mjs';
import { DESKTOP, PHONE, testOn, WEBGPU } from '../pages/visitor.mjs';
import { WEBGPU_CANVAS_ARGS } from '../support/gpu.mjs';

for (const device of [DESKTOP, PHONE, { ...WEBGPU, args: WEBGPU_CANVAS_ARGS }]) testOn(device, { ...CAMERA, ...SITES });
