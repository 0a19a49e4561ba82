//! Compares the stack's roles with what the blueprint grants.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::{ADDRESS, IamRequest, IamRole, Profile, Purpose};
use crate::model::change::{Action, Change, Field};
use crate::model::diagnostic::{Code, Diagnostic};
use crate::platform::emr::observe::Actual;
use crate::platform::emr::operation::Operation;
use crate::platform::emr::spec::{ClusterSpec, without_arn};
use crate::platform::plan::Plan;

/// Plans the roles for a cluster that is wanted.
pub fn plan(plan: &mut Plan, spec: &ClusterSpec, actual: &Actual) {
    let Some(grants) = &spec.own_roles else {
        return plan_deletion(plan, actual, Some(spec), "the cluster no longer uses them");
    };
    for name in &actual.roles.foreign {
        let message = format!("{name} exists in IAM, and does not carry this stack's ownership tag");
        let help =
            "gpuplan changes only what it created: delete that role and its instance profile, or rename the stack";
        plan.diagnostics.push(Diagnostic::error(Code::RoleNotOurs, message, help).at(ADDRESS));
    }
    let mut diff = Diff::default();
    for purpose in Purpose::ALL {
        let wanted = grants.role(purpose, actual.account.as_deref().unwrap_or("(the account)"));
        diff.role(purpose.name(), actual.roles.role(&wanted.name), &wanted);
        if purpose == Purpose::Nodes {
            diff.profile(actual.roles.profile.as_ref(), &wanted);
        }
    }
    let change = match diff.requests.iter().any(|request| matches!(request, IamRequest::CreateRole { .. })) {
        _ if diff.requests.is_empty() => return,
        true => Change::new(Action::Create, ADDRESS, "a role for EMR's service, and one for the nodes"),
        false => Change::new(Action::Update, ADDRESS, "what the roles allow differs from the blueprint"),
    };
    plan.changes.push(change.with(diff.fields));
    plan.add(Operation::PrepareRoles(diff.requests).within(&spec.region));
}

/// Spares a role that the blueprint now names as an existing one.
pub fn plan_deletion(plan: &mut Plan, actual: &Actual, spec: Option<&ClusterSpec>, reason: &str) {
    let borrower = spec.filter(|spec| spec.own_roles.is_none());
    let named = borrower.iter().flat_map(|spec| [&spec.fixed.service_role, &spec.fixed.instance_profile]).flatten();
    let requests = actual.roles.deletion_requests_except(&named.cloned().map(without_arn).collect::<Vec<_>>());
    let deleted = requests.iter().filter_map(|request| match request {
        IamRequest::DeleteRole { role: name } | IamRequest::DeleteProfile { profile: name } => Some(name.as_str()),
        _ => None,
    });
    let names = Vec::from_iter(deleted.collect::<BTreeSet<_>>()).join(" and ");
    if let Some(region) = actual.any_region(spec).filter(|_| !requests.is_empty()) {
        plan.changes.push(Change::new(Action::Delete, ADDRESS, format!("{names}: {reason}")));
        plan.add(Operation::DeleteRoles(requests).within(region));
    }
}

#[derive(Default)]
struct Diff {
    fields: Vec<Field>,
    requests: Vec<IamRequest>,
}

impl Diff {
    fn role(&mut self, table: &str, existing: Option<&IamRole>, wanted: &IamRole) {
        let role = || wanted.name.clone();
        let IamRole { trust, boundary, tags, .. } = wanted.clone();
        let blank = IamRole::default();
        let before = existing.unwrap_or(&blank);
        if before.boundary != boundary {
            let path = format!("{table}.permissions_boundary");
            self.fields.push(Field::new(path, before.boundary.clone(), boundary.clone()));
            self.requests.extend(existing.map(|_| IamRequest::Bound { role: role(), boundary: boundary.clone() }));
        }
        if existing.is_none() {
            self.fields.push(Field::set(format!("{table}.name"), role()));
            self.requests.push(IamRequest::CreateRole { role: role(), trust, boundary, tags });
        } else if canonical(&before.trust) != canonical(&trust) {
            self.fields.push(Field::new(format!("{table}.trust"), before.trust.clone(), trust.clone()));
            self.requests.push(IamRequest::Trust { role: role(), trust });
        }

        if before.attached != wanted.attached {
            let shown = |role: &IamRole| Json::from_iter(role.attached.iter().cloned());
            self.fields.push(Field::new(format!("{table}.policies"), existing.map(shown), shown(wanted)));
        }
        let (detached, attached) = (&before.attached - &wanted.attached, &wanted.attached - &before.attached);
        self.requests.extend(detached.into_iter().map(|arn| IamRequest::Detach { role: role(), arn }));
        self.requests.extend(attached.into_iter().map(|arn| IamRequest::Attach { role: role(), arn }));

        for (name, document) in before.inline.iter().filter(|(name, _)| !wanted.inline.contains_key(*name)) {
            self.fields.push(Field::new(format!("{table}.inline.{name}"), document.clone(), Json::Null));
            self.requests.push(IamRequest::DeletePolicy { role: role(), name: name.clone() });
        }
        for (name, document) in &wanted.inline {
            let fields = statement_differences(table, before.inline.get(name), document);
            let put = || IamRequest::PutPolicy { role: role(), name: name.clone(), document: document.clone() };
            self.requests.extend((!fields.is_empty()).then(put));
            self.fields.extend(fields);
        }
    }

    fn profile(&mut self, existing: Option<&Profile>, role: &IamRole) {
        let name = || role.name.clone();
        let members = existing.map(|profile| &profile.roles);
        if members.is_some_and(|members| *members == [name()]) {
            return;
        }
        self.fields.push(Field::new("instance_profile.roles", members.cloned(), vec![name()]));
        self.requests
            .extend(existing.is_none().then(|| IamRequest::CreateProfile { profile: name(), tags: role.tags.clone() }));
        let strays = members.into_iter().flatten();
        self.requests
            .extend(strays.map(|stray| IamRequest::RemoveFromProfile { profile: name(), role: stray.clone() }));
        self.requests.push(IamRequest::AddToProfile { profile: name(), role: name() });
    }
}

/// A statement is shown by its resources, unless something else about it differs.
fn statement_differences(table: &str, before: Option<&Json>, after: &Json) -> Vec<Field> {
    let by_id = |document: &Json| -> BTreeMap<String, Json> {
        let statements = match &document["Statement"] {
            Json::Array(statements) => statements.clone(),
            only => vec![only.clone()],
        };
        let entry = |(index, statement): (usize, &Json)| {
            let id = statement["Sid"].as_str().map_or_else(|| index.to_string(), str::to_owned);
            (format!("{table}.allow.{id}"), canonical(statement))
        };
        statements.iter().enumerate().map(entry).collect()
    };
    let mut fields = Field::differences(&before.map(by_id).unwrap_or_default(), &by_id(after));
    for Field { before, after, .. } in &mut fields {
        let rest = |statement: &Json| {
            let mut rest = statement.as_object().cloned().unwrap_or_default();
            rest.remove("Resource");
            rest
        };
        if before.is_null() || (!after.is_null() && rest(before) == rest(after)) {
            (*before, *after) = (before["Resource"].clone(), after["Resource"].clone());
        }
    }
    fields
}

/// To IAM, a list has no order, and a list of one is that one. It may hand a document back in either form.
fn canonical(value: &Json) -> Json {
    match value {
        Json::Array(items) if items.len() == 1 => canonical(&items[0]),
        Json::Array(items) => {
            let mut items: Vec<Json> = items.iter().map(canonical).collect();
            items.sort_by_cached_key(Json::to_string);
            items.into()
        }
        Json::Object(entries) => entries.iter().map(|(key, value)| (key.clone(), canonical(value))).collect(),
        scalar => scalar.clone(),
    }
}
