// A visitor's camera.

const REFUSALS: Record<string, string> = {
  NotAllowedError: 'this page is not allowed to use the camera',
  NotFoundError: 'there is no camera',
  NotReadableError: 'another program is using the camera',
};

export interface Camera {
  /** Draws the present frame, at its own size. */
  capture(canvas: HTMLCanvasElement): void;
  stop(): void;
}

export async function openCamera(): Promise<Camera> {
  if (!navigator.mediaDevices) throw new Error('a camera needs a page that is served over HTTPS');
  const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: 'environment' } }).catch((cause) => {
    throw new Error(REFUSALS[cause.name] ?? `cannot start the camera: ${cause.message}`);
  });
  const video = Object.assign(document.createElement('video'), { srcObject: stream, muted: true, playsInline: true });
  const stop = (): void => {
    for (const track of stream.getTracks()) track.stop();
  };
  await video.play().catch((error) => {
    stop();
    throw error;
  });
  const capture = (canvas: HTMLCanvasElement): void => {
    if (!stream.active) throw new Error('the camera has stopped');
    Object.assign(canvas, { width: video.videoWidth, height: video.videoHeight })
      .getContext('2d')
      ?.drawImage(video, 0, 0);
  };
  return { capture, stop };
}
