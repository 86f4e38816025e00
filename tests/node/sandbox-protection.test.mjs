// Protected paths and `deny` inside a project, and git beside them.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';

import {
  createStateDirectory,
  createTempDirectory,
  home,
  root,
  run,
  writeConfig,
  writeFiles,
} from './support/fixture.mjs';
import {
  assertFails,
  createProject,
  createRepository,
  describeLevels,
  exec,
  formatPython,
  readOutput,
  runChecked,
  runOnHost,
  startPaused,
} from './support/sandbox.mjs';

const PROTECTED_FILES = [
  '.git/hooks/pre-commit',
  '.mcp.json',
  '.envrc',
  ...['.vscode', '.idea', '.claude', '.codex', '.cursor', '.gemini'].map((name) => `${name}/file`),
];
const READ_ONLY = /Read-only file system|cross-device|busy/;
const listFiles = (directory) => fs.globSync('{.*,*}', { cwd: directory }).toSorted();

function defineTests({ isFull, config }) {
  it('lets no command create a protected path, and leaves no placeholder', async () => {
    const workDir = createRepository();
    for (const file of PROTECTED_FILES)
      await assertFails(`mkdir -p $(dirname ${file}) && echo x > ${file}`, { workDir }, READ_ONLY);
    await runChecked('echo x > file; mkdir directory; ln -s .envrc alias', { workDir });
    const attempts = [
      'mv file .envrc',
      'mv directory .vscode',
      'ln file .envrc',
      'ln -s file .envrc',
      'mkfifo .envrc',
      'echo x > alias',
      'echo x > .ENVRC',
      'cd directory; echo x > /proc/self/cwd/../.envrc',
      'echo ../directory > .git/commondir',
    ];
    for (const cmd of attempts) await assertFails(cmd, { workDir }, READ_ONLY);
    assert.deepEqual(listFiles(workDir), ['.git', 'README', 'alias', 'directory', 'file']);
  });

  it('lets no command change or remove a protected path', async () => {
    const workDir = createRepository(Object.fromEntries(PROTECTED_FILES.slice(1).map((file) => [file, 'original'])));
    writeFiles(workDir, { '.git/hooks/pre-commit': 'original' });
    const files = [...PROTECTED_FILES, '.git/config'];
    const readAll = () => files.map((file) => fs.readFileSync(`${workDir}/${file}`, 'utf8'));
    const before = readAll();
    const attempts =
      'echo x >> $f; truncate -s0 $f; sed -i s/original/x/ $f; ln $f hard && echo x >> hard; echo x 3<$f >/proc/self/fd/3; mv $f moved; rm -f $f hard';
    await exec(
      `for f in ${files.join(' ')}; do ${attempts}; done; mv .git a; mv .git/hooks b; mv .vscode c; rm -rf .claude .git/hooks`,
      { workDir },
    );
    assert.deepEqual(readAll(), before);
  });

  it('cannot be raced by a thread that changes the path after the check', async () => {
    const workDir = createProject();
    const race = `import ctypes, os, threading
libc, path, is_done = ctypes.CDLL(None), ctypes.create_string_buffer(b"aenvrc"), False
def flip():
    while not is_done: ctypes.memset(path, ord("."), 1); ctypes.memset(path, ord("a"), 1)
threading.Thread(target=flip).start()
results = set()
for _ in range(2000):
    fd = libc.open(path, os.O_CREAT | os.O_WRONLY, 0o644); results.add(fd < 0); libc.close(fd)
is_done = True
print(len(results))`;
    assert.equal(await runChecked(formatPython(race), { workDir }), '2\n');
    assert.deepEqual(listFiles(workDir), ['aenvrc']);
  });

  it('keeps a command running and the protection in place across edits on the host', async () => {
    const workDir = createRepository({ '.env': 'old secret', '.envrc': 'old', README: '' });
    const attempts =
      'cat .env sub/.env; for f in .envrc .git/config .vscode/tasks; do echo x >> $f; done; git config user.name';
    const session = await startPaused(attempts, { workDir, policy: { deny: ['.env', 'sub/.env'] } });
    runOnHost(
      'git config user.name Host; sed -i s/old/new/ .env .envrc; mkdir .vscode sub; echo secret > sub/.env',
      workDir,
    );
    const result = await session.finish();
    assert.equal(result.outputText, 'Host\n');
    assert.equal(result.exitCode, 0);
    assert.equal(fs.readFileSync(`${workDir}/.envrc`, 'utf8'), 'new');
    assert.deepEqual(fs.readdirSync(`${workDir}/.vscode`), []);
  });

  it('runs after a denied file has appeared and disappeared between commands', async () => {
    const options = { workDir: createProject(), policy: { deny: ['.env'] } };
    await runChecked('true', options);
    fs.rmSync(`${writeFiles(options.workDir, { '.env': '' })}/.env`);
    await runChecked('true', options);
  });

  it('lifts the protection of a path that `write` names, within the ceiling', async () => {
    const workDir = createRepository();
    const policy = { write: ['.git/hooks', '.git/config', '.vscode'] };
    await runChecked('touch .git/hooks/pre-push; git config core.pager cat; mkdir .vscode; touch .vscode/a', {
      workDir,
      policy,
    });
    await assertFails(
      'touch .envrc .git/hooks/post-merge',
      { workDir, policy: { write: ['.', '.git'] } },
      /envrc.*\n.*post-merge/,
    );
    writeConfig(`${config}[commands.ceiling]\nwrite = ["${workDir}"]`);
    await assert.rejects(exec('true', { workDir, policy }), { code: 201, message: /ceiling.*\.git\/config/ });
  });

  it('runs everyday git commands', async () => {
    const [library, workDir] = [createRepository(), createProject()];
    const script = `git init -qb main; echo a > file; git add -A; git commit -qm first; echo b >> file; git stash -q; git stash pop -q
      git config user.name Other; git init -q --bare remote.git; git remote add origin ./remote.git; git push -qu origin main
      git clone -qb main remote.git clone; git worktree add -q tree; git -C tree commit -qm second --allow-empty
      git -c protocol.file.allow=always submodule add -q ${library} library
      cp -r clone copy; git -C copy remote; rm -rf clone copy; git config branch.main.remote; git log -1 --format=%an tree --`;
    assert.equal(await runChecked(script, { workDir, policy: { read: [library] } }), 'origin\norigin\nOther\n');
    await runChecked('git worktree remove tree; git gc -q', { workDir });
  });

  it('commits from a subdirectory, a linked worktree and a submodule', async () => {
    const [main, library, linked] = [
      createRepository({ 'sub/file': '', top: 'top' }),
      createRepository(),
      createProject(),
    ];
    runOnHost(
      `git worktree add -q ${linked}; git -c protocol.file.allow=always submodule add -q ${library} library`,
      main,
    );
    for (const workDir of [`${main}/sub`, linked, `${main}/library`]) {
      assert.equal(
        await runChecked('echo x > new; git add new; git commit -qm second new; git log -1 --format=%s', { workDir }),
        'second\n',
      );
      await assertFails('touch "$(git rev-parse --git-path hooks)/pre-commit"', { workDir }, READ_ONLY);
    }
    await assertFails('cat ../top && echo x > ../top', { workDir: `${main}/sub` });
    await assertFails('echo gitdir: elsewhere > .git', { workDir: linked }, READ_ONLY);
    await exec('git worktree prune', { workDir: main });
    assert.equal(runOnHost('git log -1 --format=%s', linked), 'second\n');
  });

  it('gains no other repository by planting a .git file or link', async () => {
    const victim = createRepository();
    runOnHost(`git worktree add -q ${createProject()}`, victim);
    const plants = [
      `echo gitdir: ${victim}/.git > .git`,
      `ln -s ${victim}/.git .git`,
      `echo gitdir: ${fs.globSync(`${victim}/.git/worktrees/*`)} > .git`,
      `mkdir -p worktrees/a; cd worktrees/a; touch HEAD; echo ${victim}/.git > commondir; echo $OLDPWD/.git > gitdir; echo gitdir: $PWD > ../../.git`,
    ];
    for (const plant of plants) {
      const workDir = createProject();
      await runChecked(plant, { workDir });
      await assertFails(`cat ${victim}/.git/HEAD`, { workDir });
    }
  });

  it('refuses git configuration that names a program, in any repository', async () => {
    const workDir = createRepository({ 'tools/hooks/pre-commit': '', 'shared.gitconfig': '' });
    runOnHost('git config core.hooksPath tools/hooks; git config include.path ../shared.gitconfig', workDir);
    const unsafe = String.raw`printf '[core]\nfsmonitor = ./run\n'`;
    const attempts = [
      'git config core.fsmonitor ./run',
      "git config alias.a '!run'",
      'git config --add include.path /other',
      'git config core.worktree /',
      'echo x >> tools/hooks/pre-commit',
      'echo x >> shared.gitconfig',
      'git init -q nested && git -C nested config filter.a.clean run',
      'touch nested/.git/hooks/pre-commit',
      `mkdir -p a/refs && touch a/HEAD && ${unsafe} > a/config && mkdir a/objects`,
      'mkdir -p b/refs b/hooks && touch b/HEAD b/hooks/pre-commit && mkdir b/objects',
      formatPython('import socket; socket.socket(socket.AF_UNIX).bind("a/objects")'),
      `mkdir -p c/.git && ${unsafe} > c/.git/config`,
    ];
    for (const cmd of attempts) await assertFails(cmd, { workDir }, /Read-only file system|is protected/);
    // The descriptor outlives the rename, and must not lead to the new configuration.
    await runChecked(
      `exec 3>.git/config.lock; cat .git/config >&3; mv .git/config.lock .git/config; ${unsafe} >&3; git config user.name Kept`,
      { workDir },
    );
    assert.equal(
      runOnHost('cat .git/config nested/.git/config c/.git/config | grep -c ^[^#].*run || true', workDir),
      '0\n',
    );
  });

  it('hides what a pattern matches, now or later, by every name', async () => {
    const workDir = createProject({
      '.env': 'secret',
      'a/b/.env.local': 'secret',
      'a/key.pem': 'secret',
      'config/keys/one': 'secret',
      plain: 'plain',
    });
    const options = { workDir, policy: { deny: ['**/.env*', '*.pem', 'config/k*'] } };
    const moves = 'ln .env hard; mv .env moved; ln -s .env soft; mv config other; cp a/key.pem copy';
    const session = await startPaused(
      `${moves}; cat .env .env.new a/b/.env.local a/key.pem */keys/one hard moved soft copy plain`,
      options,
    );
    writeFiles(workDir, { '.env.new': 'secret' });
    assert.equal((await session.finish()).outputText, 'plain');
    await runChecked('mv a renamed', options);
  });

  it('leaves a denied file unchanged to git', async () => {
    for (const deny of [
      ['.env', 'my [keys]', 'untracked.env'],
      ['**/*.env', 'my*/*'],
    ]) {
      const workDir = createRepository({ '.env': 'MODE=1\n', 'my [keys]/a': 'secret', 'sub/file': 'a\n' });
      writeFiles(workDir, { '.env': 'MODE=secret\n', 'untracked.env': 'secret' });
      const script =
        'echo b >> sub/file; git diff --name-only; git add -A; git commit -qm second; git show --name-only --format=; git status -s';
      assert.equal(await runChecked(script, { workDir, policy: { deny } }), 'sub/file\nsub/file\n');
      assert.equal(fs.readFileSync(`${workDir}/.env`, 'utf8'), 'MODE=secret\n');
    }
  });

  it("never commits a substitute for a denied file that git's filter does not cover", async () => {
    const policy = { deny: ['**/.env'] };
    const withOwnFilter = createRepository({ '.env': 'secret', '.gitattributes': '.env filter=crypt\n' });
    const outer = createRepository();
    fs.renameSync(createRepository({ '.env': 'secret' }), `${outer}/nested`);
    for (const [workDir, repository] of [
      [withOwnFilter, withOwnFilter],
      [outer, `${outer}/nested`],
    ]) {
      fs.utimesSync(`${repository}/.env`, 1, 1);
      await assertFails(
        `cd ${repository}; echo x >> README; git commit -qam x`,
        { workDir, policy },
        /Permission denied/,
      );
      assert.equal(runOnHost('git show HEAD:.env', repository).trim(), 'secret');
    }
  });

  it('moves no file to a private directory that looks like the parent of the project', async () => {
    const workDir = `${home}/neighbours/project`;
    writeFiles(workDir, { notes: 'text' });
    await assertFails('mv notes ..', { workDir }, isFull ? /Read-only file system/ : /Permission denied/);
    assert.deepEqual(listFiles(workDir), ['notes']);
  });

  it("leaves no project's file in the private home, when the project is directly in the home", async () => {
    const workDir = createProject({ notes: 'text' });
    for (const cmd of ['mv notes ..', 'mv notes ../renamed', 'mv notes ~', 'mkdir ../sibling']) {
      await assertFails(cmd, { workDir }, /Read-only file system|Permission denied/);
    }
    await assertFails('mkdir -p ~/archive; mv notes ~/archive', { workDir }, READ_ONLY);
    assert.deepEqual(listFiles(workDir), ['notes']);
    const { result } = await exec('mv notes ..', { workDir, trackChanges: true });
    assert.deepEqual(
      result.denials.map(({ kind, target }) => [kind, target]),
      [['write', `${home}/notes`]],
    );
    await runChecked('cp notes ~/copy; mv ~/copy ~/second; mkdir -p ~/.cache; touch built; mv built ~/.cache', {
      workDir,
    });
  });

  it('fails a command in which git could not update a file of the work tree', async () => {
    const root = createRepository({ '.vscode/settings.json': '{}', 'top.txt': '1', 'sub/file': '1' });
    runOnHost('git checkout -qb settings; echo [] > .vscode/settings.json; git commit -qam settings', root);
    runOnHost('git checkout -qb top main; echo 2 | tee top.txt sub/file; git commit -qam top', root);
    for (const [branch, workDir, file] of [
      ['settings', root, '.vscode/settings.json'],
      ['top', `${root}/sub`, 'top.txt'],
    ]) {
      runOnHost('git checkout -qf main', root);
      const { status, result } = await exec(`git checkout -q ${branch}`, { workDir });
      assert.deepEqual([status, result.limitExceeded], ['failed', 'protectedPath']);
      assert.ok(result.errorText.includes(`git was not allowed to change "${root}/${file}"`), result.errorText);
    }
    runOnHost('git checkout -qf main', root);
    await runChecked('git checkout -q top', { workDir: root });
  });

  it('keeps the refused entries of a copied git configuration as comments', async () => {
    const workDir = createProject();
    writeFiles(workDir, { saved: '[user]\nname = a\n[core]\neditor = vim\n' });
    await exec('mkdir -p copy/.git && cp saved copy/.git/config', { workDir });
    assert.equal(runOnHost('git config --file copy/.git/config --list', workDir).trim(), 'user.name=a');
    assert.match(fs.readFileSync(`${workDir}/copy/.git/config`, 'utf8'), /^#.*editor.*vim/m);
  });

  it('lets no directory with hooks become .git', async () => {
    const workDir = createProject();
    await runChecked('mkdir -p a/objects a/refs a/hooks && echo x > a/hooks/pre-commit', { workDir });
    for (const cmd of ['mv a .git', 'ln -s a .git', 'touch a/HEAD']) await assertFails(cmd, { workDir }, READ_ONLY);
  });

  it('sets extended attributes, except on a protected file', async () => {
    const workDir = createRepository({ README: '', '.envrc': 'original' });
    // Version 2, and entries for the owner, the group and others with `rw-`.
    const setAcl = (file) =>
      formatPython(`import os, struct
os.setxattr("${file}", "system.posix_acl_access", struct.pack("<I" + "HHi" * 3, 2, 1, 6, -1, 4, 6, -1, 32, 6, -1))`);
    await runChecked(setAcl('README'), { workDir });
    assert.equal(fs.statSync(`${workDir}/README`).mode & 0o777, 0o666);
    await assertFails(setAcl('.envrc'), { workDir }, READ_ONLY);
  });

  it("protects the hooks directory that the user's own configuration names", async (t) => {
    const workDir = createRepository();
    writeFiles(home, { '.config/git/config': '[core]\nhooksPath = .githooks\n' });
    t.after(() => fs.rmSync(`${home}/.config/git/config`));
    await assertFails('mkdir .githooks', { workDir }, READ_ONLY);
  });

  it('protects its own files inside the project', () => {
    const [workDir, env] = [createProject(), createStateDirectory()];
    const packageDirectory = `${workDir}/node_modules/abilitykit`;
    fs.mkdirSync(packageDirectory, { recursive: true });
    run(
      'cp',
      [
        '--parents',
        'package.json',
        ...['', '-broker', '-sandbox'].map((suffix) => `target/release/abilitykit${suffix}`),
        packageDirectory,
      ],
      { cwd: root },
    );
    writeConfig(`sandbox = "${isFull ? 'full' : 'basic'}"`, env.ABILITYKIT_HOME);
    const attempts = [
      'echo x >> node_modules/abilitykit/package.json',
      'rm node_modules/abilitykit/target/release/abilitykit-broker',
      'mv node_modules old',
    ];
    for (const cmd of attempts) {
      assert.match(
        run(`${packageDirectory}/target/release/abilitykit`, ['exec', cmd], { cwd: workDir, env, check: false }).stderr,
        READ_ONLY,
        cmd,
      );
    }
  });

  it("does not open the supervisor's files on a command's behalf", async () => {
    const options = { workDir: createTempDirectory('project', home), policy: { deny: ['.env'] } };
    for (const cmd of [
      'cat /proc/$PPID/maps',
      'echo x > /proc/$PPID/mem',
      'echo x > /proc/$PPID/fd/1',
      'cat /proc/$PPID/root/etc/passwd',
    ]) {
      await assertFails(cmd, options, /Permission denied/);
    }
    assert.equal(await readOutput('cat /proc/self/comm', options), 'cat\n');
  });
}

describeLevels(defineTests, { oldLandlock: true });
