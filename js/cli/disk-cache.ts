// The part of the browser's Cache API that the `cache` option uses, over a folder, so that the command keeps downloads.
import { createHash } from 'node:crypto';
import { mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';

type Key = string | Request;
interface Head {
  url: string;
  headers: [string, string][];
}

/** An entry is two files, named by its key's hash: the body, and then a .json with the key and the headers. */
class DiskCache {
  constructor(private readonly folder: string) {}

  async match(key: Key): Promise<Response | undefined> {
    const head = await readHead(`${this.pathOf(key)}.json`).catch(() => undefined);
    return head && new Response(await readFile(this.pathOf(key)), head);
  }

  async put(key: string, response: Response): Promise<void> {
    const head: Head = { url: key, headers: [...response.headers] };
    const partial = `${this.pathOf(key)}.${process.pid}`;
    await writeFile(this.pathOf(key), new Uint8Array(await response.arrayBuffer()));
    await writeFile(partial, JSON.stringify(head));
    await rename(partial, `${this.pathOf(key)}.json`);
  }

  async delete(key: Key): Promise<void> {
    for (const ending of ['.json', '']) await rm(this.pathOf(key) + ending, { force: true });
  }

  async keys(): Promise<Request[]> {
    const names = (await readdir(this.folder)).filter((name) => name.endsWith('.json'));
    const keys: Request[] = [];
    for (const name of names) keys.push(new Request((await readHead(join(this.folder, name))).url));
    return keys;
  }

  private pathOf(key: Key): string {
    const url = typeof key === 'string' ? key : key.url;
    return join(this.folder, createHash('sha256').update(url).digest('hex'));
  }
}

const readHead = async (path: string): Promise<Head> => JSON.parse(await readFile(path, 'utf8'));

export function useDiskCache(): void {
  const root = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'dunlin');
  const open = async (name: string): Promise<DiskCache> => {
    await mkdir(join(root, name), { recursive: true });
    return new DiskCache(join(root, name));
  };
  Object.assign(globalThis, { caches: { open } });
}
