// An .onnx file's `metadata_props`. Only the outermost fields are read, so the graph and its weights are stepped over.
import { type FileHandle, open } from 'node:fs/promises';

const [METADATA_PROPS, KEY, VALUE] = [14, 1, 2];
const [VARINT, LENGTH_DELIMITED] = [0, 2];
/** A tag and a length, as two varints. */
const HEAD_BYTES = 20;

interface Field {
  number: number;
  start: number;
  end: number;
}

async function readRange(file: FileHandle, start: number, end: number): Promise<Buffer> {
  return (await file.read(Buffer.alloc(end - start), 0, end - start, start)).buffer;
}

function readVarint(bytes: Buffer, start: number): [value: number, end: number] {
  const end = start + bytes.subarray(start).findIndex((byte) => byte < 0x80) + 1;
  return [bytes.subarray(start, end).reduceRight((value, byte) => value * 128 + (byte & 0x7f), 0), end];
}

/** The engine has read the file by now, so it is sound. */
async function* fieldsIn(file: FileHandle, { start, end }: Omit<Field, 'number'>): AsyncGenerator<Field> {
  for (let at = start; at < end; ) {
    const head = await readRange(file, at, at + HEAD_BYTES);
    const [tag, tagEnd] = readVarint(head, 0);
    const [value, valueEnd] = readVarint(head, tagEnd);
    const kind = tag % 8;
    if (kind === LENGTH_DELIMITED) yield { number: tag >>> 3, start: at + valueEnd, end: at + valueEnd + value };
    at += kind === LENGTH_DELIMITED ? valueEnd + value : kind === VARINT ? valueEnd : tagEnd + (kind === 1 ? 8 : 4);
  }
}

export async function readMetadata(path: string): Promise<Map<string, string>> {
  const [file, entries] = [await open(path), new Map<string, string>()];
  try {
    for await (const entry of fieldsIn(file, { start: 0, end: (await file.stat()).size })) {
      if (entry.number !== METADATA_PROPS) continue;
      const texts: string[] = [];
      for await (const { number, start, end } of fieldsIn(file, entry))
        texts[number] = String(await readRange(file, start, end));
      entries.set(texts[KEY] ?? '', texts[VALUE] ?? '');
    }
    return entries;
  } finally {
    await file.close();
  }
}
