//! Ranks skills for a sentence: BM25 over each skill's name, description and triggers, fused with the similarity of
//! their embeddings if a model is installed.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use abilitykit::model::skill::{SkillFunction, SkillMatch};
use abilitykit::model::{Error, Result};
use abilitykit_bundle::Skill;
use bm25::{Embedder, EmbedderBuilder, Scorer, Tokenizer};
use rustc_hash::FxHashSet;

use super::semantic_index::SemanticIndexCache;
use super::tokenizer::SkillTokenizer;
use crate::registry::App;

/// The weight of BM25 beside a similarity of at most 1.
const BM25_WEIGHT: f64 = 0.007;
/// A sentence that shares no term with any skill, and is less similar than this to each, fits none.
const MIN_BEST_SIMILARITY: f64 = 0.3;
/// Once a skill fits, others are listed down to this similarity.
const MIN_SIMILARITY: f64 = 0.15;
/// The factor on a skill's score when the sentence is exactly one of its exclusions.
const EXCLUSION_FACTOR: f64 = 0.1;
/// How many skills beyond the limit are rescored, because exclusions can demote the first ones.
const EXTRA_CANDIDATES: usize = 16;
/// Scores this close differ only by the order in which they were added up.
const SCORE_EPSILON: f64 = 1e-9;
const QUOTES: [char; 5] = ['"', '“', '”', '「', '」'];

type Terms = FxHashSet<String>;

pub struct SkillIndex {
    skills: Vec<IndexedSkill>,
    embedder: Embedder<u64, SkillTokenizer>,
    scorer: Scorer<usize, u64>,
    semantic_index: SemanticIndexCache,
}

struct Candidate<'a> {
    entry: &'a IndexedSkill,
    score: f64,
    /// It is evidence enough that the sentence fits some skill.
    is_convincing: bool,
}

struct IndexedSkill {
    app: Arc<App>,
    /// In the app's manifest.
    index: usize,
    /// The terms of each clause, tokenized when the skill is first a candidate.
    exclusion_clauses: OnceLock<Vec<Terms>>,
    trigger_clauses: OnceLock<Vec<Terms>>,
}

impl IndexedSkill {
    fn new(app: &Arc<App>, index: usize) -> IndexedSkill {
        IndexedSkill {
            app: app.clone(),
            index,
            exclusion_clauses: OnceLock::new(),
            trigger_clauses: OnceLock::new(),
        }
    }

    fn skill(&self) -> &Skill {
        &self.app.manifest.skills[self.index]
    }

    /// Below 1 if the sentence is more similar to an exclusion than to any trigger.
    fn compute_exclusion_factor(&self, sentence: &Terms) -> f64 {
        let exclusions = self.skill().doc.exclusions.iter().map(String::as_str);
        let excluded = compute_max_similarity(
            sentence,
            self.exclusion_clauses.get_or_init(|| tokenize_clauses(exclusions)),
        );
        if excluded == 0.0 {
            return 1.0;
        }
        let triggers = self.trigger_clauses.get_or_init(|| tokenize_clauses(list_triggers(self.skill())));
        if excluded > compute_max_similarity(sentence, triggers) {
            EXCLUSION_FACTOR.powf(excluded)
        } else {
            1.0
        }
    }
}

impl SkillIndex {
    pub fn new<'a>(apps: impl Iterator<Item = &'a Arc<App>>) -> SkillIndex {
        let skills: Vec<_> = apps
            .flat_map(|app| (0..app.manifest.skills.len()).map(|index| IndexedSkill::new(app, index)))
            .collect();
        let texts: Vec<_> = skills.iter().map(|entry| get_searchable_text(entry.skill())).collect();
        let corpus: Vec<_> = texts.iter().map(String::as_str).collect();
        let embedder = EmbedderBuilder::with_tokenizer_and_fit_to_corpus(SkillTokenizer, &corpus).build();
        let mut scorer = Scorer::new();
        corpus.iter().enumerate().for_each(|(id, text)| scorer.upsert(&id, embedder.embed(text)));
        SkillIndex { skills, embedder, scorer, semantic_index: SemanticIndexCache::default() }
    }

    pub fn rank_skills(
        &self,
        text: &str,
        limit: usize,
        model_path: &Path,
        is_usable: impl Fn(&App, &Skill) -> bool,
    ) -> Result<Vec<SkillMatch>> {
        let mut candidates = self.list_candidates(text, model_path)?;
        candidates.retain(|Candidate { entry, .. }| {
            !entry.skill().doc.disable_model_invocation && is_usable(&entry.app, entry.skill())
        });
        if !candidates.iter().any(|candidate| candidate.is_convincing) {
            return Ok(Vec::new());
        }
        let sentence = tokenize_unique(text);
        candidates.sort_by(|left, right| right.score.total_cmp(&left.score));
        candidates.truncate(limit + EXTRA_CANDIDATES);
        for candidate in &mut candidates {
            candidate.score *= candidate.entry.compute_exclusion_factor(&sentence);
        }
        candidates.sort_by(|left, right| right.score.total_cmp(&left.score));
        let describe = |Candidate { entry, score, .. }| SkillMatch {
            bundle_name: entry.app.name().into(),
            skill_name: entry.skill().name.clone(),
            function_name: find_likeliest_function(entry.skill(), &sentence),
            score: (score * 1000.0).round() / 1000.0,
        };
        Ok(candidates.into_iter().take(limit).map(describe).collect())
    }

    /// The skills that share a term with `text`, or are similar to it.
    fn list_candidates(&self, text: &str, model_path: &Path) -> Result<Vec<Candidate<'_>>> {
        let similarities = self.compute_similarities(text, model_path).map_err(|cause| {
            let remedy = "run `abilitykit model install` or `abilitykit model remove`";
            Error::internal(format!("cannot use {}: {cause}; {remedy}", model_path.display()))
        })?;
        let scores = self.skills.iter().zip(self.compute_bm25_scores(text)).enumerate();
        let candidates = scores.filter_map(|(index, (entry, bm25))| {
            let similarity = similarities.as_ref().map(|similarities| similarities[index]);
            let reaches = |threshold| bm25 > 0.0 || similarity >= Some(threshold);
            reaches(MIN_SIMILARITY).then(|| Candidate {
                entry,
                score: similarity.map_or(bm25, |similarity| similarity + BM25_WEIGHT * bm25),
                is_convincing: reaches(MIN_BEST_SIMILARITY),
            })
        });
        Ok(candidates.collect())
    }

    /// One for each skill.
    fn compute_bm25_scores(&self, text: &str) -> Vec<f64> {
        let (mut query, mut seen) = (self.embedder.embed(text), FxHashSet::default());
        // A repeated word counts once.
        query.0.retain(|token| seen.insert(token.index));
        let mut scores = vec![0.0; self.skills.len()];
        self.scorer.matches(&query).iter().for_each(|document| scores[document.id] = document.score.into());
        scores
    }

    /// One for each skill, if a model is installed.
    fn compute_similarities(&self, text: &str, model_path: &Path) -> std::io::Result<Option<Vec<f64>>> {
        let texts = self.skills.iter().map(|entry| get_searchable_text(entry.skill()));
        let index = self.semantic_index.get_or_build(model_path, texts)?;
        index.map(|index| index.compute_similarities(text)).transpose()
    }
}

fn get_searchable_text(skill: &Skill) -> String {
    let functions = skill.doc.functions.iter().filter_map(|function| function.summary.lines().next());
    let parts = [skill.name.as_str(), &skill.doc.description].into_iter().chain(list_triggers(skill));
    parts.chain(functions).collect::<Vec<_>>().join("\n")
}

/// The skill's own, and the utterances that its functions quote.
fn list_triggers(skill: &Skill) -> impl Iterator<Item = &str> {
    let quoted =
        skill.doc.functions.iter().flat_map(|function| function.summary.split(QUOTES).skip(1).step_by(2));
    skill.doc.triggers.iter().map(String::as_str).chain(quoted)
}

fn tokenize_unique(text: &str) -> Terms {
    SkillTokenizer.tokenize(text).into_iter().collect()
}

/// Dice's coefficient: 1 for the same terms, 0 for none in common.
fn compute_dice_coefficient(sentence: &Terms, other: &Terms) -> f64 {
    2.0 * other.intersection(sentence).count() as f64 / (other.len() + sentence.len()).max(1) as f64
}

/// A listed case often quotes an utterance and then explains it, so its clauses count one by one too.
fn tokenize_clauses<'a>(cases: impl Iterator<Item = &'a str>) -> Vec<Terms> {
    let is_clause_separator = |character: char| QUOTES.contains(&character) || "（(—，；".contains(character);
    cases.flat_map(|case| case.split(is_clause_separator).chain([case])).map(tokenize_unique).collect()
}

fn compute_max_similarity(sentence: &Terms, clauses: &[Terms]) -> f64 {
    clauses.iter().map(|clause| compute_dice_coefficient(sentence, clause)).fold(0.0, f64::max)
}

/// `None` unless one function matches the sentence better than every other.
fn find_likeliest_function(skill: &Skill, sentence: &Terms) -> Option<String> {
    let functions = &skill.doc.functions;
    let describe = |SkillFunction { name, summary, .. }: &SkillFunction| {
        let function_triggers = skill.doc.triggers.iter().filter(|trigger| {
            trigger.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(|word| word == name)
        });
        [name, summary]
            .into_iter()
            .chain(function_triggers)
            .flat_map(|text| SkillTokenizer.tokenize(text))
            .collect::<Terms>()
    };
    let described: Vec<_> = functions.iter().map(describe).collect();
    // Inverse document frequency: a term that every function has weighs 0.
    let compute_weight = |term: &String| {
        (functions.len() as f64 / described.iter().filter(|terms| terms.contains(term)).count() as f64).ln()
    };
    let scores = described.iter().map(|terms| terms.intersection(sentence).map(compute_weight).sum::<f64>());
    let mut ranked: Vec<_> = functions.iter().zip(scores).collect();
    ranked.sort_by(|left, right| right.1.total_cmp(&left.1));
    let (best, score) = ranked.first()?;
    ranked.get(1).is_none_or(|(_, next)| score - next > SCORE_EPSILON).then(|| best.name.clone())
}
