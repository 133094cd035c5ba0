//! `tree`: an object and all that it owns.

mod forest;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    io,
    rc::Rc,
    time::Duration,
};

use anyhow::{Result, bail};
use console::{Term, measure_text_width, style};
use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::Health;
use tokio::time::{Instant, MissedTickBehavior, interval};

use self::forest::{Forest, Node, cause};
use crate::{
    Exit,
    cluster::{Change, Connection, Discovery, Live, Query},
    item::{Identity, Item, label, short_label},
    select::{Files, NOTHING_FOUND, Objects, Remote, Selection, warn_of_groups_down},
    terminal::{self, Row, clean, health_cell},
};

const FRAME_PACE: Duration = Duration::from_millis(250);
/// A child may be of a kind whose CRD comes later.
const DISCOVERY_PACE: Duration = Duration::from_secs(15);

/// Show an object with all that it owns, and mark the cause of trouble
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubectl conditions tree deploy/web
  kubectl conditions tree broker/events --watch")]
pub(crate) struct Args {
    #[command(flatten)]
    objects: Objects,
    /// Keep the tree live, until its root is gone
    #[arg(short, long, conflicts_with = "local")]
    watch: bool,
}

pub(crate) async fn run(args: &Args, connection: &Connection) -> Result<Exit> {
    if args.objects.local {
        return from_files(&args.objects, connection);
    }
    let remote = Remote::open(&Selection::new(&args.objects, connection)?, connection).await?.whole()?;
    let (mut roots, mut root_queries) = (Vec::new(), Vec::new());
    let take_root = |query: &Query, item: Item| {
        root_queries.extend(Some(query.clone()).filter(|query| root_queries.last() != Some(query)));
        roots.push(Rc::new(item));
        Ok(())
    };
    remote.cluster.read(&remote.queries, take_root).await?;
    if roots.is_empty() {
        bail!(NOTHING_FOUND);
    }
    warn_of_groups_down(&remote.discovery);
    if args.watch {
        return watch(&remote, roots, root_queries).await;
    }

    let mut forest = Forest::default();
    let take = |_: &Query, item| {
        forest.insert(&Rc::new(item));
        Ok(())
    };
    remote.cluster.read_permitted(&where_children_are(&remote.discovery, &root_queries), take).await?;
    terminal::print(&draw(&forest.trees(roots.iter().map(AsRef::as_ref)))?)?;
    Ok(Exit::Done)
}

/// Owners know nothing of their children, so every kind is read: in the roots' namespaces, or
/// everywhere for a root that has none.
fn where_children_are(discovery: &Discovery, roots: &[Query]) -> Vec<Query> {
    let mut namespaces: BTreeSet<_> = roots.iter().map(|root| root.namespace.as_deref()).collect();
    if namespaces.contains(&None) {
        namespaces = BTreeSet::from([None]);
    }
    let all_namespaced = roots.iter().all(|root| root.resource.namespaced);
    let kinds = discovery
        .listable()
        .filter(|kind| (kind.namespaced || !all_namespaced) && kind.to_string() != "events");
    kinds.flat_map(|kind| namespaces.iter().map(|namespace| Query::all(kind, *namespace))).collect()
}

fn from_files(objects: &Objects, connection: &Connection) -> Result<Exit> {
    let files = Files::new(objects, connection)?;
    let (mut forest, mut roots) = (Forest::default(), Vec::new());
    files.read_all(|object, info| {
        let item = Rc::new(Item::new(object.clone(), info.cloned()));
        forest.insert(&item);
        roots.extend(files.selects(object).then_some(item));
        Ok(())
    })?;
    if roots.is_empty() {
        bail!(NOTHING_FOUND);
    }
    let mut trees = forest.trees(roots.iter().map(AsRef::as_ref));
    if !files.are_narrowed() {
        trees = outermost(trees);
    }
    terminal::print(&draw(&trees)?)?;
    Ok(Exit::Done)
}

/// Drops the trees that are part of another. Of a cycle's, the first stays.
fn outermost(mut trees: Vec<Vec<Node<'_>>>) -> Vec<Vec<Node<'_>>> {
    let mut inner = HashSet::new();
    for tree in &trees {
        if !inner.contains(&tree[0].item.identity()) {
            inner.extend(tree[1..].iter().map(|node| node.item.identity()));
        }
    }
    trees.retain(|tree| !inner.contains(&tree[0].item.identity()));
    trees
}

async fn watch(remote: &Remote, roots: Vec<Rc<Item>>, root_queries: Vec<Query>) -> Result<Exit> {
    let children = where_children_are(&remote.discovery, &root_queries);
    let mut live = Live::new(&remote.cluster, root_queries.iter().cloned().chain(children));
    let mut roots: BTreeMap<Identity, Rc<Item>> =
        roots.into_iter().map(|root| (root.identity(), root)).collect();
    let mut unconfirmed: HashSet<Identity> = roots.keys().cloned().collect();
    let (mut forest, mut screen, mut gone) = (Forest::default(), Screen::default(), Vec::new());
    let (mut frames, mut discovered, mut has_changed) = (interval(FRAME_PACE), Instant::now(), true);
    frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while !roots.is_empty() {
        tokio::select! {
            next = live.next() => {
                for change in next?.changes {
                    has_changed = true;
                    let (Change::Applied(item) | Change::Gone(item)) = &change;
                    let (identity, is_gone) = (item.identity(), matches!(change, Change::Gone(_)));
                    if is_gone { forest.remove(item) } else { forest.insert(item) }
                    if let Some(root) = roots.get_mut(&identity).filter(|root| root.object.uid() == item.object.uid()) {
                        *root = item.clone();
                        unconfirmed.remove(&identity);
                        gone.extend(is_gone.then(|| roots.remove(&identity)).flatten());
                    }
                }
                // A root may have gone between its reading and the start of its feed.
                if live.is_current() {
                    gone.extend(unconfirmed.drain().filter_map(|identity| roots.remove(&identity)));
                }
            }
            _ = frames.tick(), if live.has_started() => {
                if std::mem::take(&mut has_changed) {
                    screen.show(draw(&forest.trees(roots.values().map(AsRef::as_ref)))?)?;
                }
                if discovered.elapsed() > DISCOVERY_PACE && let Ok(discovery) = remote.cluster.discover().await {
                    live.extend(where_children_are(&discovery, &root_queries));
                    discovered = Instant::now();
                }
            }
        }
    }
    gone.iter().try_for_each(|root| terminal::print(&format!("{} is gone\n", label(&root.object))))?;
    Ok(Exit::Done)
}

fn draw(trees: &[Vec<Node<'_>>]) -> io::Result<String> {
    let namespaces: HashSet<_> =
        trees.iter().flatten().filter_map(|node| node.item.object.namespace()).collect();
    let mut rows = Vec::new();
    for tree in trees {
        let cause = cause(tree);
        for (index, Node { item, has_next }) in tree.iter().enumerate() {
            let lines = |flags: &[bool]| {
                flags.iter().map(|has_next| if *has_next { "│ " } else { "  " }).collect::<String>()
            };
            let branch = has_next
                .split_last()
                .map(|(own, above)| lines(above) + if *own { "├─" } else { "└─" });
            let name = if namespaces.len() > 1 { label(&item.object) } else { short_label(&item.object) };
            let has_child = tree.get(index + 1).is_some_and(|next| next.has_next.len() > has_next.len());
            let (verdict, is_well) = (&item.verdict, item.verdict.health() == Health::Healthy);
            let mark =
                if tree[0].item.object.is_deleting() { "◀ cause, blocks deletion" } else { "◀ cause" };
            let mark =
                if cause == Some(index) { format!(" {}", style(mark).red().bold()) } else { String::new() };
            rows.push(Row {
                cells: vec![branch.unwrap_or_default() + &name, health_cell(verdict) + &mark],
                message: if is_well {
                    clean(verdict.message()).into_owned()
                } else {
                    terminal::because(verdict.reason(), verdict.message())
                },
                margin: lines(has_next) + &lines(&[has_child]),
                is_whole: cause == Some(index),
            });
        }
    }
    terminal::render(&["NAME", "HEALTH", "WHY"], &rows, terminal::width())
}

/// Draws each frame over the last on a terminal, and below it elsewhere.
#[derive(Default)]
struct Screen {
    frame: String,
}

impl Screen {
    fn show(&mut self, frame: String) -> io::Result<()> {
        if frame == self.frame {
            return Ok(());
        }
        let last = std::mem::replace(&mut self.frame, frame);
        let Some((height, width)) = Term::stdout().size_checked() else {
            return terminal::print(&format!("{:.0}\n{}\n", Timestamp::now(), self.frame));
        };
        let rows: usize = last
            .lines()
            .map(|line| measure_text_width(line).div_ceil(usize::from(width).max(1)).max(1))
            .sum();
        if rows < usize::from(height) {
            Term::stdout().clear_last_lines(rows)?
        } else {
            Term::stdout().clear_screen()?
        }
        terminal::print(&self.frame)
    }
}
