/// The variables of a condition or the columns of a relation. One that is not sure is an error, and where it lacks a value
/// it might have any.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Row {
    values: Vec<Option<Value>>,
    is_sure: bool,
}

enum Term {
    Variable(usize),
    Constant(Value),
}

fn collect<'a>(rows: impl Iterator<Item = (&'a Row,)>) -> [Vec<Row>; 1] {
    [rows.map(|(row,)| row.clone()).collect()]
}

impl Row {
    fn new(variables: usize) -> Self {
        Self { values: vec![None; variables], is_sure: true }
    }

    fn of(values: impl IntoIterator<Item = Value>) -> Self {
        Self { values: values.into_iter().map(Some).collect(), is_sure: true }
    }

    fn get(&self, variable: usize) -> Option<Value> {
        self.values[variable].clone()
    }

    fn term(&self, term: &Term) -> Option<Value> {
        match term {
            Term::Variable(variable) => self.get(*variable),
            Term::Constant(value) => Some(value.clone()),
        }
    }

    fn with(&self, variable: usize, value: Option<Value>) -> Self {
        let mut row = Self { is_sure: self.is_sure && value.is_some(), ..self.clone() };
        row.values[variable] = value;
        row
    }

    fn assured(&self) -> Self {
        Self { is_sure: true, ..self.clone() }
    }

    fn project(&self, terms: &[Term]) -> Self {
        Self { values: terms.iter().map(|term| self.term(term)).collect(), is_sure: self.is_sure }
    }

    /// The variables of a clause whose head is given these columns.
    fn enter(&self, head: &[Term], variables: usize) -> Self {
        let mut row = Self::new(variables);
        for (term, value) in head.iter().zip(&self.values).rev() {
            if let (Term::Variable(variable), Some(_)) = (term, value) {
                row.values[*variable] = value.clone();
            }
        }
        row
    }

    fn test(&self, holds: Option<bool>) -> Option<Self> {
        (holds != Some(false)).then(|| Self { is_sure: self.is_sure && holds.is_some(), ..self.clone() })
    }

    /// Each side has its value, and its number if it is a variable.
    fn bind(&self, sides: [(Option<usize>, Option<Value>); 2], asks_for_null: bool) -> Option<Self> {
        match sides {
            [(Some(variable), None), (_, value)] | [(_, value), (Some(variable), None)] if value.is_some() => {
                Some(self.with(variable, value))
            }
            [(_, left), (_, right)] => self.test(compare(left, "==", right, asks_for_null)),
        }
    }

    /// `in`. A `null` that is written out may be compared with anything.
    fn each(
        &self,
        variable: Option<usize>,
        item: Option<Value>,
        items: Option<Value>,
        written: [bool; 2],
    ) -> Vec<Self> {
        let holds = match (variable, item, items) {
            (Some(variable), None, Some(Value::List(items))) => {
                return items.iter().map(|item| self.with(variable, Some(item.clone()))).collect();
            }
            (_, Some(item), Some(Value::List(items))) => {
                let is_free =
                    |member: &Value| written[0] && item == Value::Null || written[1] && *member == Value::Null;
                let each = items.iter().map(|it| compare(Some(item.clone()), "==", Some(it.clone()), is_free(it)));
                let each: Vec<_> = each.collect();
                if items.contains(&item) {
                    Some(true)
                } else {
                    (!each.contains(&None)).then(|| each.contains(&Some(true)))
                }
            }
            _ => None,
        };
        self.test(holds).into_iter().collect()
    }

    fn join(&self, terms: &[Term], found: &Row) -> Option<Self> {
        let mut row = self.test(found.is_sure.then_some(true))?;
        for (term, value) in terms.iter().zip(&found.values).filter(|(_, value)| value.is_some()) {
            row = match (term, row.term(term)) {
                (Term::Variable(variable), None) => row.with(*variable, value.clone()),
                (_, known) => {
                    row.test(compare(known, "==", value.clone(), matches!(term, Term::Constant(Value::Null))))?
                }
            };
        }
        Some(row)
    }

    fn join_all(&self, terms: &[Term], rows: &[Row]) -> Vec<Self> {
        let start = self.assured();
        rows.iter().filter_map(|found| start.join(terms, found)).collect()
    }

    fn lacks(&self, variables: &[usize]) -> bool {
        variables.iter().any(|variable| self.values[*variable].is_none())
    }

    fn unless(&self, shared: &[usize], rows: &[Row]) -> Option<Self> {
        self.test(match rows {
            _ if self.lacks(shared) => None,
            [] => Some(true),
            _ => rows.iter().any(|row| row.is_sure).then_some(false),
        })
    }

    /// `outputs` are its value and its `by`. The variables are those that it needs, its groups and its own.
    fn aggregate(
        &self,
        name: &str,
        result: usize,
        outputs: &[Term],
        variables: [&[usize]; 3],
        rows: &[Row],
    ) -> Vec<Self> {
        let [groups, own] = [1, 2].map(|list| variables[list].iter().copied().map(Term::Variable).collect::<Vec<_>>());
        if self.lacks(variables[0]) {
            return self.test(None).into_iter().collect();
        }
        let mut keys: BTreeSet<_> = rows.iter().map(|row| row.project(&groups).values).collect();
        keys.extend((!self.lacks(variables[1])).then(|| self.project(&groups).values));
        let over_group = |key: Vec<Option<Value>>| {
            let key = Row { is_sure: !key.contains(&None), values: key };
            let (row, mut members) = (self.join(&groups, &key)?, BTreeMap::new());
            for member in rows.iter().filter_map(|row| row.join(&groups, &key)) {
                *members.entry([outputs, &own].map(|terms| member.project(terms).values)).or_default() |=
                    member.is_sure;
            }
            if members.is_empty() && !matches!(name, "count" | "sum") {
                return None;
            }
            let known = members.into_iter().map(|([outputs, _], is_sure): (_, bool)| {
                outputs.into_iter().collect::<Option<Vec<Value>>>().filter(|_| is_sure)
            });
            let value = known.collect::<Option<Vec<_>>>().and_then(|members| combine(name, &members));
            row.bind([(Some(result), row.get(result)), (None, value)], false)
        };
        keys.into_iter().filter_map(over_group).collect()
    }
}

/// Each member is a value and then its `by`, as far as the aggregate has them.
fn combine(name: &str, members: &[Vec<Value>]) -> Option<Value> {
    match name {
        "count" => Some(integer(members.len())),
        "sum" => members.iter().try_fold(integer(0), |sum, member| {
            compare(Some(sum.clone()), "==", Some(member[0].clone()), false)?;
            binary(Some(sum), '+', Some(member[0].clone()))
        }),
        _ => {
            let ranks = members.iter().filter_map(|member| member.last().cloned()).collect();
            let best = extreme(matches!(name, "max" | "latest"), ranks)?;
            let winners = members.iter().filter(|member| member.last() == Some(&best)).map(|member| member[0].clone());
            let mut winners: BTreeSet<Value> = winners.collect();
            winners.pop_first().filter(|_| winners.is_empty())
        }
    }
}
