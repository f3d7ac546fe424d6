//! Splits a request into primitive requests: a call also has its declared effects, and a command line its commands and
//! redirections.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::IpAddr;

use polc_syntax::limits;
use polc_syntax::text::Word;
use polc_syntax::value::{Kind, Value};

use super::ValueError;
use super::environment::Environment;
use super::primitive::{Extent, PrimitiveRequest};
use super::query::{Budget, Inputs, QueryEvaluator};
use super::shell::{self, Uncertainty, Words};
use super::working_directory::is_relative;
use crate::pattern::path::Anchors;
use crate::pattern::{address, url};
use crate::policy::{Does, Input, Policy, Scope, ToolId, Verb, without_absent};
use crate::region::{Field, Point, Region};
use crate::request::{Http, Request, RequestError};
use crate::table::{EvalError, Row};

/// Why a call cannot be decided, and the declaration that says so.
pub struct Mismatch {
    pub tool: ToolId,
    pub error: EvalError,
}

/// Why the requests of a declared effect cannot be computed from a call's arguments.
#[derive(Debug, thiserror::Error)]
enum EffectError {
    #[error("it takes too much work")]
    BudgetExhausted,
    #[error("this is {0}, not a string")]
    NotText(Kind),
    #[error("it has more than the limit of {} resources", limits::PARTS_OF_REQUEST)]
    TooMany,
    #[error("it names no method")]
    NoMethod,
    #[error(transparent)]
    Value(#[from] ValueError),
    #[error(transparent)]
    Request(#[from] RequestError),
}

pub struct Expansion<'a> {
    pub environment: &'a dyn Environment,
    pub policy: &'a Policy,
    pub anchors: Cow<'a, Anchors>,
    pub budget: &'a Budget,
    /// `agent` and `now`.
    pub context: Inputs,
    pub primitives: Vec<PrimitiveRequest>,
    pub mismatches: Vec<Mismatch>,
}

impl Expansion<'_> {
    pub fn add(&mut self, request: &Request, scope: Scope) {
        match request {
            Request::Path(..)
            | Request::Network(..)
            | Request::Listen(_)
            | Request::Capability(_)
            | Request::Env(_) => {
                self.push(request, scope, destinations(request));
            }
            Request::Http(http) => self.add_http(request, http, scope),
            Request::Syscall(_, arguments) => {
                let primitive = self.push(request, scope, [request.point()]);
                for (input, argument) in Input::ALL.iter().zip(arguments) {
                    primitive.inputs.insert(*input, Value::Number((*argument).into()));
                }
            }
            Request::Call(tool, arguments) => self.add_call(request, tool, arguments, scope),
            Request::Run(line) => self.add_run(line, scope),
        }
    }

    fn push(
        &mut self,
        request: &Request,
        scope: Scope,
        points: impl IntoIterator<Item = Point>,
    ) -> &mut PrimitiveRequest {
        let interpretations = points.into_iter().map(Extent::One).collect();
        self.primitives.push_mut(PrimitiveRequest {
            request: request.clone(),
            spellings: Vec::new(),
            scope,
            interpretations,
            aliases: Vec::new(),
            repetition: (false, Vec::new()),
            uncertainty: None,
            inputs: self.context.clone(),
            query: BTreeMap::new(),
        })
    }

    fn add_http(&mut self, request: &Request, http: &Http, scope: Scope) {
        let points = |paths: Vec<String>| {
            let each = |index: Point| paths.iter().map(move |path| index.clone().with_text(Field::UrlPath, path));
            destinations(request).into_iter().flat_map(each).collect::<Vec<_>>()
        };
        let primitive = self.push(request, scope, points(url::interpretations(&http.path)));
        primitive.aliases = points(url::aliases(&http.path)).into_iter().map(Extent::One).collect();
        for (name, value) in url::query_pairs(http.query.as_deref().unwrap_or_default()) {
            primitive.query.entry(name).or_default().push(Value::text(&value));
        }
    }

    fn add_call(&mut self, request: &Request, name: &str, arguments: &Value, scope: Scope) {
        let policy = self.policy;
        let near = self.environment.declarations(name).into_iter().map(|index| (index, &policy.tools[index]));
        let declarations: Vec<_> = near.filter(|(_, tool)| tool.names.matches(name)).collect();
        let present = without_absent(arguments, declarations.iter().map(|(_, tool)| *tool));
        let arguments = present.as_ref().unwrap_or(arguments);
        let primitive = self.push(request, scope, [request.point()]);
        if !declarations.is_empty() {
            primitive.inputs.insert(Input::Args, arguments.clone());
        }
        let does_something = declarations.iter().any(|(_, tool)| !tool.does.is_empty());
        let inputs = if does_something { primitive.inputs.clone() } else { Inputs::default() };
        // A tool without a block of its own runs where its caller does.
        let block = declarations.iter().find(|(_, tool)| tool.has_block).map(|(index, _)| *index);
        let inside = Scope { tool: block.or(scope.tool), ..scope };
        for (index, tool) in declarations {
            let mut problems: Vec<String> = tool
                .mismatch(arguments)
                .map(|why| format!("the call does not fit its declaration: {why}"))
                .into_iter()
                .collect();
            for does in &tool.does {
                match self.requests_of(does, &inputs) {
                    Ok(requests) => {
                        for (request, spelling) in requests {
                            self.add(&request, inside);
                            self.spell(&request, vec![spelling]);
                        }
                    }
                    Err(why) => problems.push(format!("what the call would {} cannot be told: {why}", does.verb)),
                }
            }
            if let Some(problem) = problems.first() {
                self.mismatches.push(Mismatch { tool: index, error: EvalError::new(tool.origin.span, problem) });
            }
        }
    }

    fn spell(&mut self, request: &Request, spellings: Vec<String>) {
        if let (Request::Path(..), Some(primitive)) = (request, self.primitives.last_mut()) {
            primitive.spellings = spellings;
        }
    }

    /// The requests of a declared effect, each with its operand as the arguments spell it.
    fn requests_of(&self, does: &Does, inputs: &Inputs) -> Result<Vec<(Request, String)>, EffectError> {
        let evaluator = QueryEvaluator::new(self.policy, inputs, self.budget);
        let texts = |expr| {
            let value = evaluator.value(expr, &Row::default()).map_err(|_| EffectError::BudgetExhausted)??;
            let items = if let Value::List(items) = &value { items } else { std::slice::from_ref(&value) };
            let text = |item: &Value| match item {
                Value::Text(text) => Ok(text.to_string()),
                Value::Number(_) if does.verb == Verb::Listen => Ok(item.to_string()),
                other => Err(EffectError::NotText(other.kind())),
            };
            items.iter().map(text).collect::<Result<Vec<String>, EffectError>>()
        };
        let operands = texts(&does.target)?;
        let methods = does.method.as_ref().map(texts).transpose()?;
        if operands.len().saturating_mul(methods.as_ref().map_or(1, Vec::len)) > limits::PARTS_OF_REQUEST {
            return Err(EffectError::TooMany);
        }
        match methods {
            None => {
                let mut requests = Vec::with_capacity(operands.len());
                for operand in operands {
                    // A computed path may still be relative, and a proof resolves it at the workspace.
                    if does.verb.is_file() && self.context.directory.is_some() && is_relative(&operand) {
                        let at_workspace = format!("{}/{operand}", self.policy.anchors.workspace);
                        requests.push((Request::simple(does.verb, &at_workspace, &self.anchors)?, at_workspace));
                    }
                    requests.push((Request::simple(does.verb, &operand, &self.anchors)?, operand));
                }
                Ok(requests)
            }
            Some(methods) if methods.is_empty() => Err(EffectError::NoMethod),
            Some(methods) => {
                let pairs = methods.iter().flat_map(|method| operands.iter().map(move |operand| (method, operand)));
                pairs
                    .map(|(method, operand)| {
                        Ok((Request::Http(Box::new(Http::parse(method, operand)?)), operand.clone()))
                    })
                    .collect()
            }
        }
    }

    fn add_run(&mut self, line: &str, scope: Scope) {
        let extent = |words: &Words| match words.literal() {
            Some(text) => Extent::One(Point::default().with_text(Field::Command, &text)),
            None => Extent::AnyOf(Region::texts(Field::Command, &words.language())),
        };
        let script = shell::read(line, &self.anchors);
        for command in script.commands {
            let interpretation = extent(&command.words);
            let request = match &interpretation {
                Extent::One(point) if !command.words.0.is_empty() => Request::from_point(Verb::Run, point),
                _ => Request::Run(command.written),
            };
            let primitive = self.push(&request, scope, []);
            primitive.interpretations.push(interpretation);
            primitive.aliases.extend(command.hidden.iter().map(|hidden| extent(&hidden.words)));
            primitive.uncertainty = command.uncertainty;
            primitive.repetition =
                (command.is_repeated, command.hidden.iter().map(|hidden| hidden.is_repeated).collect());
        }
        for redirection in script.redirections {
            match redirection.paths {
                Some(paths) => paths
                    .into_iter()
                    .for_each(|path| self.add_redirection(redirection.verb, path, &redirection.spellings, scope)),
                None => {
                    let primitive = self.push(&Request::Path(redirection.verb, redirection.written), scope, []);
                    primitive.interpretations.push(Extent::AnyOf(Region::TRUE));
                    primitive.uncertainty = Some(Uncertainty::Path);
                }
            }
        }
    }

    /// bash opens a socket for `/dev/tcp/HOST/PORT`.
    fn add_redirection(&mut self, verb: Verb, path: String, spellings: &[String], scope: Scope) {
        for (directory, verb) in [("/dev/tcp/", Verb::Connect), ("/dev/udp/", Verb::Udp)] {
            let Some((host, port)) = path.strip_prefix(directory).and_then(|rest| rest.split_once('/')) else {
                continue;
            };
            let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
            match Request::simple(verb, &format!("{host}:{port}"), &self.anchors) {
                Ok(request) => self.add(&request, scope),
                Err(_) => self
                    .push(&Request::from_point(verb, &Point::default()), scope, [])
                    .interpretations
                    .push(Extent::AnyOf(Region::TRUE)),
            }
        }
        let request = Request::Path(verb, path);
        self.add(&request, scope);
        self.spell(&request, spellings.to_vec());
    }
}

/// The points of a request. The kernel takes the unspecified address for the loopback, so that is a second point.
fn destinations(request: &Request) -> Vec<Point> {
    let point = request.point();
    let loopback =
        point.number(Field::Address).map(address::from_number).filter(IpAddr::is_unspecified).map(|address| {
            match address {
                IpAddr::V4(_) => address::LOOPBACK_V4,
                IpAddr::V6(_) => address::LOOPBACK_V6,
            }
        });
    std::iter::once(point.clone()).chain(loopback.map(|address| point.with_number(Field::Address, address))).collect()
}
