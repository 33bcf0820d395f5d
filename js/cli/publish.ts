// dunlin publish. The commit is built in an index of its own, so the working tree, its index and HEAD never change.
import { execFile } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { printable } from '../base/text.js';
import { listFiles, MANIFEST, parseManifest, readManifest } from './folder.js';
import { type Progress, report, withProgress } from './terminal.js';

interface Flags {
  remote: string;
  branch: string;
  message?: string;
  force?: boolean;
  json?: boolean;
}

type Git = (args: string[], input?: string) => Promise<string>;

function gitWith(index: string): Git {
  const options = { env: { ...process.env, GIT_INDEX_FILE: index }, maxBuffer: 1 << 30 };
  return (args, input) =>
    new Promise((succeed, fail) => {
      const child = execFile('git', args, options, (error, output, complaint) => {
        if (!error) return succeed(output.trimEnd());
        const cause = /^(?:fatal|error|remote): (.*)|^ ! (.*)/m.exec(complaint)?.slice(1).join('') ?? complaint;
        fail(new Error(error.code === 'ENOENT' ? 'publishing needs git' : `git ${args[0]} failed: ${cause}`));
      });
      // A git that fails early stops reading, and its own message says more than the broken pipe.
      child.stdin?.on('error', () => {}).end(input);
    });
}

/** The branch's commit on the remote, fetched, or undefined if there is no such branch. */
async function fetchTip(git: Git, remote: string, ref: string): Promise<string | undefined> {
  const listed = (await git(['ls-remote', '--', remote, ref])).split('\n').map((line) => line.split('\t'));
  const tip = listed.find(([, name]) => name === ref)?.[0];
  if (tip) await git(['fetch', '--quiet', '--no-tags', '--no-write-fetch-head', '--', remote, ref]);
  return tip;
}

/** The files of the site that the branch has now. Others there, such as CNAME, stay. */
async function earlierFiles(
  git: Git,
  tip: string,
  { branch, force }: Flags,
  files: readonly string[],
): Promise<string[]> {
  const present = (await git(['ls-tree', '-r', '-z', '--full-tree', '--name-only', tip])).split('\0');
  if (present.includes(MANIFEST)) {
    const manifest = parseManifest(await git(['cat-file', 'blob', `${tip}:${MANIFEST}`]), `${branch}:${MANIFEST}`);
    return present.filter((name) => Object.hasOwn(manifest.files, name));
  }
  const clash = files.find((name) => name !== '.nojekyll' && present.includes(name));
  if (clash && !force)
    throw new Error(
      `the branch ${branch} holds another site, whose ${clash} would be replaced: use --force, or --branch`,
    );
  return [];
}

async function commitAndPush(git: Git, folder: string, flags: Flags, progress: Progress) {
  const { remote, branch } = flags;
  const manifest = readManifest(folder);
  const files = listFiles(folder).filter((name) => Object.hasOwn(manifest.files, name) || !/(^|\/)\./.test(name));
  const missing = Object.keys(manifest.files).find((name) => !files.includes(name));
  if (missing) throw new Error(`${join(folder, missing)} is missing: compile the site again`);
  await git(['rev-parse', '--git-dir']);

  progress(`fetching ${branch}`, 0);
  const ref = `refs/heads/${branch}`;
  const tip = await fetchTip(git, remote, ref);
  const removed = tip ? await earlierFiles(git, tip, flags, files) : [];
  await git(['read-tree', tip ?? '--empty']);

  const entries: string[] = [];
  for (const name of files) {
    progress('committing', 0.2 + (0.4 * entries.length) / files.length);
    // With no filters, since changed line ends or a pointer to Git LFS would break the site.
    entries.push(`100644 ${await git(['hash-object', '-w', '--no-filters', resolve(folder, name)])}\t${name}\0`);
  }
  const removals = removed.map((name) => `0 ${'0'.repeat(tip?.length ?? 0)}\t${name}\0`);
  await git(['update-index', '-z', '--index-info'], [...removals, ...entries].join(''));
  const tree = await git(['write-tree']);
  if (tip && tree === (await git(['rev-parse', `${tip}^{tree}`]))) return { commit: tip, changed: false };

  const commit = await git(
    ['commit-tree', tree, ...(tip ? ['-p', tip] : [])],
    `${flags.message ?? `Publish ${printable(manifest.name)}`}\n`,
  );
  progress(`pushing to ${remote}`, 0.6);
  await git(['push', '--quiet', '--', remote, `${commit}:${ref}`]);
  return { commit, changed: true };
}

export async function publish(folder: string, flags: Flags): Promise<void> {
  const { remote, branch } = flags;
  const scratch = await mkdtemp(join(tmpdir(), 'dunlin-'));
  const git = gitWith(join(scratch, 'index'));
  const { commit, changed } = await withProgress((progress) => commitAndPush(git, folder, flags, progress)).finally(
    () => rm(scratch, { recursive: true }),
  );
  const news = changed
    ? `Pushed ${commit.slice(0, 10)} to ${branch} on ${remote}.`
    : `${branch} on ${remote} has this site already.`;
  report(flags.json, { remote, branch, commit, changed }, [news]);
}
