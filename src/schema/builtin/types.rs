//! The types that built-in kinds are made of. Many kinds share a type, such as `PodSpec`, so each type is compiled
//! once.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::Value;

use super::{KubeVersion, rules};
use crate::json::Json;
use crate::schema::Node;
use crate::schema::compile::{Compiler, Dialect, type_named_by};
use crate::schema::values::TypeRules;

/// Has the definitions of all types that have been loaded so far.
static GENERATOR: LazyLock<Mutex<SchemaGenerator>> =
    LazyLock::new(|| SchemaSettings::default().into_generator().into());

/// Loads a type and all types inside it, and returns the type's full name.
pub(super) fn load<K: JsonSchema>() -> String {
    locked(&GENERATOR).subschema_for::<K>();
    K::schema_name().into()
}

/// The JSON Schema of a loaded type, as it was in this release. It refers to other types by `$ref`.
pub(super) fn definition(name: &str, release: KubeVersion) -> Value {
    let mut definition = locked(&GENERATOR).definitions().get(name).cloned().unwrap_or_default();
    release.roll_back(short_name(name), &mut definition);
    definition
}

/// The fields of a loaded type.
pub(super) fn fields(name: &str, release: KubeVersion) -> Arc<Node> {
    static COMPILERS: LazyLock<[Mutex<Compiler<'static>>; KubeVersion::COUNT]> =
        LazyLock::new(|| std::array::from_fn(|_| Compiler::new(Dialect::RustType).into()));
    compile(&mut locked(&COMPILERS[release.index()]), name, release)
}

fn compile(compiler: &mut Compiler<'_>, name: &str, release: KubeVersion) -> Arc<Node> {
    if let Some(known) = compiler.defined(name) {
        return known;
    }
    // Where a type contains itself, as a CRD's schema does, the inner value may be anything.
    compiler.define(name, &Json::Null);
    let definition = definition(name, release);
    let definition = Json::from(&definition);
    definition.walk(|_, schema| {
        type_named_by(schema).map(|inner| compile(compiler, inner, release));
        true
    });
    compiler.define(name, &definition)
}

/// The rules for the values of a loaded type, where it is part of an object.
pub(in crate::schema) fn value_rules(name: &str, release: KubeVersion) -> Arc<TypeRules> {
    type Compiled = HashMap<String, Arc<TypeRules>>;
    static COMPILED: LazyLock<[Mutex<Compiled>; KubeVersion::COUNT]> = LazyLock::new(Default::default);
    let compile = || TypeRules::of_part(name, &Json::from(&with_rules(name, release)), release).into();
    locked(&COMPILED[release.index()]).entry(name.into()).or_insert_with(compile).clone()
}

/// The definition of a loaded type, with the rules from our tables.
pub(super) fn with_rules(name: &str, release: KubeVersion) -> Value {
    let mut definition = definition(name, release);
    rules::add(short_name(name), &mut definition, release);
    definition
}

/// `core.v1.Pod` for `io.k8s.api.core.v1.Pod`.
pub(super) fn short_name(name: &str) -> &str {
    name.rmatch_indices('.').nth(2).and_then(|(dot, _)| name.get(dot + 1..)).unwrap_or(name)
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The definitions of all types of all kinds, by their short names.
#[cfg(test)]
pub(super) fn all() -> std::collections::BTreeMap<String, Value> {
    super::kinds().for_each(|kind| _ = (kind.load)());
    locked(&GENERATOR).definitions().iter().map(|(name, it)| (short_name(name).into(), it.clone())).collect()
}
