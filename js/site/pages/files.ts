// The files that a visitor gives a page, and takes from it.
import { type ImageFile, openImage } from '../../media/index.js';
import { part } from './shell.js';

async function download(url: string): Promise<Blob> {
  const response = await fetch(url).catch(() => {
    throw new Error(`cannot fetch ${url}: its server cannot be reached, or does not let other sites read it`);
  });
  if (!response.ok) throw new Error(`cannot fetch ${url}: the server answered ${response.status}`);
  return response.blob();
}

export async function openPicture(source: File | string): Promise<ImageFile> {
  const isUrl = typeof source === 'string';
  return openImage(isUrl ? await download(source) : source).catch((cause) => {
    throw new Error(`cannot open ${isUrl ? source : source.name}: ${cause.message}`);
  });
}

/** For a file that is chosen, even the same one again, or dropped anywhere. */
export function onFile(take: (file: File) => unknown): void {
  const input = part<HTMLInputElement>('file');
  const takeFirst = (files?: FileList | null): unknown => files?.[0] && take(files[0]);
  input.onchange = () => {
    takeFirst(input.files);
    input.value = '';
  };
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    takeFirst(event.dataTransfer?.files);
  };
}

/** Safari reads the address only after its user has agreed to the download. */
const DOWNLOAD_MS = 60_000;

export function saveAs(name: string, bytes: Uint8Array<ArrayBuffer>): void {
  const href = URL.createObjectURL(new Blob([bytes]));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
}
