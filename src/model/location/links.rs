//! Where a path leads, through symbolic links and `..`.

use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// The way to a file that need not exist.
pub struct Route {
    links: Vec<PathBuf>,
    pub end: PathBuf,
}

impl Route {
    pub fn on_disk(path: &Path) -> Self {
        Self::through(path, &|link| link.read_link().ok())
    }

    pub fn through(path: &Path, target_of: &dyn Fn(&Path) -> Option<PathBuf>) -> Self {
        let mut route = Self { links: Vec::new(), end: PathBuf::new() };
        route.walk(path, target_of);
        route
    }

    fn walk(&mut self, path: &Path, target_of: &dyn Fn(&Path) -> Option<PathBuf>) {
        for component in path.components() {
            if component == Component::ParentDir {
                self.end.pop();
                continue;
            }
            self.end.push(component);
            if self.links.len() < MAX_LINKS
                && let Some(target) = target_of(&self.end)
            {
                self.links.push(self.end.clone());
                self.end.pop();
                self.walk(&target, target_of);
            }
        }
    }

    /// Whether its end, or a link on the way, is at `place` or within it.
    pub fn enters(&self, place: &Path) -> bool {
        self.links.iter().chain([&self.end]).any(|path| path.starts_with(place))
    }

    /// Where `file` is below the route's start. That is the start itself for a link on the way.
    pub fn reaches<'a>(&self, file: &'a Path) -> Option<&'a Path> {
        let is_on_the_way = self.end.starts_with(file) || self.links.iter().any(|link| link == file);
        if is_on_the_way { Some(Path::new("")) } else { file.strip_prefix(&self.end).ok() }
    }
}
