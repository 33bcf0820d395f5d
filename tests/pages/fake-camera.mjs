// Functions that run in a page whose camera is under test.

/** The camera shows bands of red, green and blue, or is refused with an error of this name. */
export function fakeCamera(refusal) {
  navigator.mediaDevices.getUserMedia = async () => {
    if (refusal) throw new DOMException('', refusal);
    const canvas = Object.assign(document.createElement('canvas'), { width: 320, height: 180 });
    const context = canvas.getContext('2d');
    setInterval(() => {
      for (const [i, fillStyle] of ['#d55e00', '#009e73', '#0072b2'].entries())
        Object.assign(context, { fillStyle }).fillRect(107 * i, 0, 107, 180);
    }, 50);
    globalThis.cameraStream = canvas.captureStream();
    return cameraStream;
  };
}

/** A canvas's colours in the middle of each band. A WebGPU canvas can be read through `toBlob` after it has been shown. */
export async function coloursAcross(selector) {
  const bitmap = await createImageBitmap(
    await new Promise((resolve) => document.querySelector(selector).toBlob(resolve)),
  );
  const context = new OffscreenCanvas(bitmap.width, bitmap.height).getContext('2d', { willReadFrequently: true });
  context.drawImage(bitmap, 0, 0);
  return [1, 3, 5].map((sixths) => [
    ...context.getImageData((bitmap.width * sixths) / 6, bitmap.height / 2, 1, 1).data,
  ]);
}

/** A second of the camera, as the bytes of a WebM file. */
export async function recordCamera() {
  const recorder = new MediaRecorder(await navigator.mediaDevices.getUserMedia(), { mimeType: 'video/webm' });
  recorder.onstart = () => setTimeout(() => recorder.stop(), 1000);
  recorder.start();
  const { data } = await new Promise((ondataavailable) => Object.assign(recorder, { ondataavailable }));
  return [...new Uint8Array(await data.arrayBuffer())];
}
