//! Gives a command its project's private directories: mounted at the usual paths, or named by variables.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use abilitykit::model::policy::Level;
use abilitykit::model::variables::DEFAULT_TOOLCHAIN_DIRECTORIES;
use abilitykit::model::well_known_paths::is_real_home;
use abilitykit_sandbox::Access;

use super::builder::SandboxSpecBuilder;
use super::environment::{format_git_parameters, list_cache_variables};
use super::git_filter::add_filter_files;
use super::inputs::SandboxKey;
use super::private_directories::{HOME, PrivateDirectories, TEMPORARY_DIRECTORIES, TMP};
use super::project::Project;
use super::settings::list_settings_names;
use super::system_files::replace_system_files;

/// A socket's path holds 107 bytes, and tools add about 45 to `TMPDIR`.
const MAX_TMPDIR_BYTES: usize = 60;
/// It lies in the directory that has pnpm's executable, which is exposed read-only.
const PNPM_STORE: &str = ".local/share/pnpm/store";

pub struct PrivateView<'a> {
    pub builder: &'a mut SandboxSpecBuilder,
    pub key: &'a SandboxKey,
    pub project: Option<&'a Project>,
    pub env: &'a mut BTreeMap<String, String>,
}

impl PrivateView<'_> {
    /// `files` go into the private home, where `denied` paths stay hidden. `work_dir` changes if it is replaced.
    pub fn provide_directories(
        mut self,
        private: &PrivateDirectories,
        mut files: BTreeMap<PathBuf, String>,
        denied: &[&Path],
        work_dir: &mut PathBuf,
    ) -> io::Result<()> {
        let real_home =
            self.builder.homes.first().filter(|home| is_real_home(home) && home.is_dir()).cloned();
        let home = self.provide_directory(private, HOME, real_home.as_deref());
        self.provide_temporary_directories(private, work_dir)?;
        self.set_home_variables(real_home.as_deref(), &home);

        let guard = self.builder.spec.guard.get_or_insert_default();
        guard.private_home = Some(home.clone());
        for name in files.keys() {
            let is_denied = |real_home: &PathBuf| {
                denied
                    .iter()
                    .any(|path| real_home.join(name).starts_with(path) && !real_home.starts_with(path))
            };
            guard.paths.extend(real_home.iter().any(is_denied).then(|| (home.join(name), Access::Hidden)));
        }
        let git_parameter =
            self.project.and_then(|project| add_filter_files(project, guard, &home, &mut files));
        self.set_variable("GIT_CONFIG_PARAMETERS", format_git_parameters(git_parameter.as_ref()));
        private.provide_files(&files, list_settings_names())?;

        if self.builder.spec.level == Level::Full {
            replace_system_files(self.builder, &self.env["HOME"]);
            return self.create_mount_points(private, &home);
        }
        let Some(real_home) = real_home.filter(|real_home| self.is_hidden(real_home)) else { return Ok(()) };
        if *work_dir == real_home {
            *work_dir = home;
        }
        self.link_exposed_paths(private, &real_home)
    }

    fn is_hidden(&self, path: &Path) -> bool {
        self.builder.spec.get_access(path) == Access::Hidden
    }

    fn set_variable(&mut self, name: &str, value: impl AsRef<Path>) {
        self.env.insert(name.into(), value.as_ref().display().to_string());
    }

    /// Returns where the command finds the private directory `name`: in place of `replaced`, if that is possible.
    fn provide_directory(
        &mut self,
        private: &PrivateDirectories,
        name: &str,
        replaced: Option<&Path>,
    ) -> PathBuf {
        let source = private.path.join(name);
        self.builder.find_existing(&source);
        let spec = &self.builder.spec;
        let is_guarded = |path: &Path| {
            spec.guard.iter().any(|guard| {
                path.ancestors().any(|ancestor| guard.paths.get(ancestor) == Some(&Access::Hidden))
            })
        };
        match replaced.filter(|path| spec.level == Level::Full && self.is_hidden(path) && !is_guarded(path)) {
            Some(path) => {
                self.builder.spec.rules.insert(path.into(), Access::Hidden);
                self.builder.spec.private_directories.insert(path.into(), source);
                path.into()
            }
            None => {
                let spec = &mut self.builder.spec;
                spec.rules.insert(source.clone(), Access::Write);
                spec.guard.get_or_insert_default().paths.insert(source.clone(), Access::Write);
                source
            }
        }
    }

    fn provide_temporary_directories(
        &mut self,
        private: &PrivateDirectories,
        work_dir: &mut PathBuf,
    ) -> io::Result<()> {
        let mut tmpdir = None;
        for (path, name) in TEMPORARY_DIRECTORIES {
            let shared = self.builder.find_existing(path.as_ref()).map(|target| target.path);
            if shared.as_ref().is_some_and(|shared| self.builder.spec.get_access(shared) == Access::Write) {
                continue;
            }
            let visible = self.provide_directory(private, name, shared.as_deref());
            if shared.as_ref().is_some_and(|shared| shared == work_dir && self.is_hidden(shared)) {
                *work_dir = visible.clone();
            }
            tmpdir = tmpdir.or((name == TMP && Some(&visible) != shared.as_ref()).then_some(visible));
        }
        let caller_tmpdir =
            self.key.get_path_variable("TMPDIR").and_then(|path| self.builder.find_existing(path));
        match (
            caller_tmpdir.filter(|target| self.builder.spec.get_access(&target.path) == Access::Write),
            tmpdir,
        ) {
            (Some(target), _) => self.set_variable("TMPDIR", target.path),
            (None, Some(tmpdir)) => {
                let tmpdir = self.shorten_path(private, tmpdir);
                self.set_variable("TMPDIR", tmpdir)
            }
            (None, None) => {}
        }
        Ok(())
    }

    /// At level `basic` a link in the host's `/tmp` works, as Landlock looks only at where a path leads.
    fn shorten_path(&mut self, private: &PrivateDirectories, tmpdir: PathBuf) -> PathBuf {
        if tmpdir.as_os_str().len() <= MAX_TMPDIR_BYTES || self.builder.spec.level != Level::Basic {
            return tmpdir;
        }
        let link = super::private_directories::get_short_link(&private.path);
        let _ = std::os::unix::fs::symlink(&tmpdir, &link);
        // Another user could have taken the name.
        let owner = tmpdir.metadata().map(|status| status.uid()).ok();
        let is_own = link.symlink_metadata().is_ok_and(|status| Some(status.uid()) == owner);
        if is_own && self.builder.find_existing(&link).is_some_and(|target| target.path == tmpdir) {
            link
        } else {
            tmpdir
        }
    }

    fn set_home_variables(&mut self, real_home: Option<&Path>, home: &Path) {
        match real_home {
            Some(real_home) if !self.is_hidden(real_home) => {
                self.set_variable("HOME", real_home);
                self.env.extend(list_cache_variables(home));
            }
            _ => self.set_variable("HOME", home),
        }
        // pnpm would otherwise start a store in the project, which is on another mount than the home.
        self.set_variable("pnpm_config_store_dir", home.join(PNPM_STORE));
        // These tools record absolute paths, so they are given the real ones where `HOME` differs.
        for (name, directory) in DEFAULT_TOOLCHAIN_DIRECTORIES {
            let directory =
                real_home.filter(|real_home| *real_home != home).map(|real_home| real_home.join(directory));
            if let Some(directory) = directory
                .filter(|directory| !self.key.variables.contains_key(*name) && !self.is_hidden(directory))
            {
                self.set_variable(name, directory);
            }
        }
    }

    /// The supervisor creates the mount points and links in its masks, and these are the ones in private directories.
    fn create_mount_points(&mut self, private: &PrivateDirectories, home: &Path) -> io::Result<()> {
        let (spec, store) = (&mut self.builder.spec, home.join(PNPM_STORE));
        if spec.get_access(&store) == Access::Read && store.is_dir() {
            private.create_mount_point(&Path::new(HOME).join(PNPM_STORE), true)?;
            spec.rules.insert(store.clone(), Access::Hidden);
            spec.private_directories.insert(store, private.path.join(HOME).join(PNPM_STORE));
        }
        let spec = &self.builder.spec;
        let find_private_path = |path: &Path| {
            let (directory, _) = spec.find_rule(path.parent()?)?;
            Some(
                spec.private_directories
                    .get(directory)?
                    .strip_prefix(&private.path)
                    .ok()?
                    .join(path.strip_prefix(directory).ok()?),
            )
        };
        let (mut created, mut links) = (Vec::new(), BTreeMap::new());
        for (path, relative) in spec.rules.keys().filter_map(|path| Some((path, find_private_path(path)?))) {
            private.create_mount_point(&relative, path.is_dir())?;
            created.push(relative);
        }
        for link in self.builder.links.iter().filter(|link| self.is_hidden(link) && !link.starts_with("/dev"))
        {
            match find_private_path(link) {
                Some(relative) => {
                    private.create_link(&relative, &link.read_link()?).map(|()| created.push(relative))?
                }
                None => _ = links.insert(link.clone(), link.read_link()?),
            }
        }
        self.builder.spec.links = links;
        // A command can move them.
        created.iter().for_each(|relative| _ = self.builder.resolve(&private.path.join(relative)));
        Ok(())
    }

    /// So that `~/NAME` leads to what is exposed in the real home.
    fn link_exposed_paths(&mut self, private: &PrivateDirectories, real_home: &Path) -> io::Result<()> {
        let spec = &self.builder.spec;
        let exposed = spec
            .rules
            .keys()
            .filter(|path| !self.is_hidden(path) && spec.get_inherited_access(path) == Access::Hidden);
        let is_linkable = |path: &&PathBuf| {
            !path.starts_with(&self.builder.state.path)
                && !list_settings_names().any(|name| real_home.join(name) == **path)
                && path
                    .ancestors()
                    .skip(1)
                    .take_while(|ancestor| *ancestor != real_home)
                    .all(|ancestor| self.is_hidden(ancestor))
        };
        for path in exposed.chain(&self.builder.links).filter(is_linkable) {
            if let Ok(relative) = path.strip_prefix(real_home) {
                private.create_link(&Path::new(HOME).join(relative), path)?;
            }
        }
        Ok(())
    }
}
