//! Aggregates: `count` and `sum` as sums over distinct rows, and the others as a choice of a row with the best key.

use polc_core::policy::{Aggregate, Aggregator, Expr};
use polc_syntax::value::Number;

use super::{Encoder, Rows};
use crate::ordering::order;
use crate::rows::{Row, merged_rows};
use crate::term::{Domain, Kinds, Op, Term};

/// Rows are compared in pairs to tell which are distinct.
const MOST_COMPARED_ROWS: usize = 128;

/// An aggregate has no row if it has neither a value nor an error.
struct Combined {
    value: Term,
    has_value: Term,
    is_error: Term,
}

impl Encoder<'_, '_> {
    pub(super) fn aggregate(&mut self, aggregate: &Aggregate, row: &Row) -> Rows {
        let is_grouped = |row: &Row| aggregate.groups.iter().all(|group| row.values[*group].is_some());
        if is_grouped(row) {
            return self.over_group(aggregate, row);
        }
        let groups: Vec<Expr> = aggregate.groups.iter().copied().map(Expr::Variable).collect();
        let mut rows = Vec::new();
        for key in self.table(aggregate, row, &groups)? {
            let grouped = row.unified(&groups, &Row { is_true: key.is_present.clone(), ..key });
            if is_grouped(&grouped) {
                rows.extend(self.over_group(aggregate, &grouped)?)
            } else {
                rows.push(grouped.failed())
            }
        }
        Ok(rows)
    }

    /// The values that the body gives to some variables and constants.
    fn table(&mut self, aggregate: &Aggregate, outside: &Row, columns: &[Expr]) -> Rows {
        let outputs: Vec<_> = columns.iter().filter_map(Expr::as_variable).collect();
        let rows = self.solve(&aggregate.body, &outside.values, &outputs)?;
        Ok(merged_rows(rows.into_iter().map(|row| row.with_columns(columns)).collect()))
    }

    fn over_group(&mut self, aggregate: &Aggregate, row: &Row) -> Rows {
        let outputs = aggregate.value.iter().chain(&aggregate.by).cloned();
        let columns: Vec<Expr> = outputs.chain(aggregate.own.iter().copied().map(Expr::Variable)).collect();
        let table = self.table(aggregate, row, &columns)?;
        let members: Vec<&Row> = table.iter().filter(|member| !member.is_true.is_false()).collect();
        let symbolic =
            members.iter().filter(|it| !it.values.iter().flatten().all(|it| it.as_value().is_some())).count();
        self.spend(if symbolic * members.len() > MOST_COMPARED_ROWS.pow(2) { usize::MAX } else { members.len() })?;
        let combined = match aggregate.aggregator {
            Aggregator::Count => Combined {
                value: total(&members, |_| Term::real(Number::ONE)).as_quantity(Kinds::NUMBER),
                has_value: Term::truth(true),
                is_error: Term::truth(false),
            },
            Aggregator::Sum => sum(&members),
            Aggregator::Min => best(&members, 0, false),
            Aggregator::Max => best(&members, 0, true),
            Aggregator::First => best(&members, 1, false),
            Aggregator::Latest => best(&members, 1, true),
        };
        let is_error = Term::any(table.iter().map(|member| has_error(member, &members))).or(&combined.is_error);
        let result = Row::over([], [combined.value]).only_if(&combined.has_value.without(&is_error));
        Ok(vec![row.unified(&[Expr::Variable(aggregate.result)], &result), row.clone().only_if(&is_error).failed()])
    }
}

fn column(row: &Row, index: usize) -> Term {
    row.values[index].clone().unwrap_or_else(Term::null)
}

fn has_same_values(one: &Row, other: &Row) -> Term {
    Term::all(one.values.iter().zip(&other.values).map(|pair| match pair {
        (Some(a), Some(b)) => a.equals(b),
        _ => Term::truth(false),
    }))
}

/// Whether different choices of members surely give different values.
fn is_injective(row: &Row) -> bool {
    fn shows(value: &Term, variable: &Term) -> bool {
        value == variable
            || matches!(value.op, Op::List | Op::Quantity(_)) && value.args.iter().any(|it| shows(it, variable))
    }
    row.binders.iter().all(|binder| row.values.iter().flatten().any(|value| shows(value, &binder.variable)))
}

/// That some of these rows are errors, with no true row of the same values to absorb them.
fn has_error(row: &Row, members: &[&Row]) -> Term {
    let is_error = row.is_present.without(&row.is_true);
    if is_error.is_false() || row.values.contains(&None) {
        return row.closed(&is_error);
    }
    let others = members.iter().filter(|other| !std::ptr::eq(**other, row) || !is_injective(row));
    let absorbs = others
        .map(|other| other.renamed())
        .map(|other| other.closed(&other.is_true.and(&has_same_values(row, &other))));
    row.closed(&is_error.without(&Term::any(absorbs)))
}

/// The sum of a weight over the distinct rows: a row counts if no row before it has its values.
fn total(members: &[&Row], weight: impl Fn(&Row) -> Term) -> Term {
    let is_constant = |row: &Row| row.values.iter().flatten().all(|value| value.as_value().is_some());
    Term::total(members.iter().enumerate().map(|(index, row)| {
        // Constant rows with the same values have been merged.
        let rivals = members[..index].iter().filter(|other| !is_constant(row) || !is_constant(other));
        let earlier = rivals.map(|other| (other.renamed(), Term::truth(true)));
        let own = (!is_injective(row)).then(|| row.renamed()).map(|other| (comes_before(&other, row), other));
        let repeats = earlier.chain(own.map(|(is_earlier, other)| (other, is_earlier))).map(|(other, is_earlier)| {
            other.closed(&Term::all([other.is_true.clone(), has_same_values(row, &other), is_earlier]))
        });
        let counts = row.is_true.without(&Term::any(repeats));
        match row.binders.split_last() {
            None => counts.select(&weight(row), &Term::zero()),
            Some((last, outer)) => {
                outer.iter().rev().fold(last.sum(&counts, &weight(row)), |inner, it| it.sum(&Term::truth(true), &inner))
            }
        }
    }))
}

/// The lexicographic order of two choices of members.
fn comes_before(one: &Row, other: &Row) -> Term {
    one.binders.iter().zip(&other.binders).rev().fold(Term::truth(false), |by_later, (a, b)| {
        let (is_position, a, b) = (a.domain == Domain::Positions, &a.variable, &b.variable);
        (if is_position { a.below(b) } else { a.before(b) }).or(&a.same_as(b).and(&by_later))
    })
}

/// Numbers or durations may be added up, and the number 0 goes with both.
fn sum(members: &[&Row]) -> Combined {
    let some = |test: &dyn Fn(&Term) -> Term| {
        Term::any(members.iter().map(|row| row.closed(&row.is_true.and(&test(&column(row, 0))))))
    };
    let has_duration = some(&|amount| amount.is(Kinds::DURATION));
    let is_mixed = match has_duration.is_false() {
        true => Term::truth(false),
        false => has_duration.and(&some(&|it| it.is(Kinds::NUMBER).without(&it.magnitude().same_as(&Term::zero())))),
    };
    let total = total(members, |row| column(row, 0).magnitude());
    Combined {
        value: has_duration.select(&total.as_quantity(Kinds::DURATION), &total.as_quantity(Kinds::NUMBER)),
        has_value: Term::truth(true),
        is_error: some(&|amount| amount.is(Kinds::NUMBER | Kinds::DURATION).not()).or(&is_mixed),
    }
}

/// Keys that cannot be compared are an error, and so are two values for the best key.
fn best(members: &[&Row], keys: usize, is_greatest: bool) -> Combined {
    if let [only] = members
        && let [event] = &only.binders[..]
        && event.domain == Domain::Earlier
        && event.variable == column(only, keys)
    {
        // The event settles the row, and events are always in order.
        let [best, _] = event.exists(&only.is_true.and(&Term::row(&event.variable, &event.variable))).best(is_greatest);
        let has_value = event.contains(&best).and(&only.is_true.replaced(&event.variable, &best));
        return Combined {
            value: column(only, 0).replaced(&event.variable, &best),
            has_value,
            is_error: Term::truth(false),
        };
    }
    let table = Term::any(
        members.iter().map(|row| row.closed(&row.is_true.and(&Term::row(&column(row, keys), &column(row, 0))))),
    );
    let [best_key, best_value] = table.best(is_greatest);
    let best_value = if keys == 0 { best_key.clone() } else { best_value };
    let is_tied = match keys == 0 {
        true => Term::truth(false),
        false => table.some_row(|key, value| key.equals(&best_key).without(&value.equals(&best_value))),
    };
    Combined {
        has_value: table.some_row(|key, value| key.equals(&best_key).and(&value.equals(&best_value))),
        is_error: table.some_row(|key, _| order(key, &best_key).error()).or(&is_tied),
        value: best_value,
    }
}
