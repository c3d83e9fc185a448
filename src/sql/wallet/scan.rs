//! `sp_scan` and `sp_scan_wallets`.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use k256::elliptic_curve::group::GroupEncoding;
use ufsecp_cpu::{Rows, reference};

use super::filter::Filter;
use super::{arguments, outputs};
use crate::duck::{Output, Put, Registry, Result, Table, Type, Value, Vector};
use crate::sql::scan::{Batch, Hit, Run, Scanning, register_scan};
use ufsecp_bip352::{Payment, Search};
use ufsecp_engine::ops::scan::Scan;

pub fn register(registry: &mut Registry) -> Result<()> {
    let payment_columns = |table: Table<()>| {
        table
            .column("txid", Type::Blob)
            .column("height", Type::BigInt)
            .column("tweak", Type::Blob)
            .column("output_index", Type::Integer)
            .column("output_key", Type::Blob)
            .column("k", Type::Integer)
            .column("label", Type::UInteger)
            .column("spend_tweak", Type::Blob)
    };
    let one = Table::over_subquery("sp_scan").parameter(Type::Any).parameter(Type::Any).named("labels", Type::Any);
    register_scan::<Wallets>(registry, payment_columns(one))?;
    let many = Table::over_subquery("sp_scan_wallets").parameter(Type::Any).column("wallet", Type::Varchar);
    register_scan::<Wallets>(registry, payment_columns(many))
}

struct Wallets {
    filter: Filter,
    /// Empty for `sp_scan`, which has no column for it.
    names: Vec<String>,
}

/// The search of one hit.
struct Searching {
    search: Search,
    tweak: Vec<u8>,
    /// Found and not yet written, the next one last.
    payments: Vec<Payment>,
}

impl Scanning for Wallets {
    type Setup = Option<Self>;
    type Emitting = Option<Searching>;

    const LENIENT: bool = true;

    fn setup(arguments: &[Value], outputs: &Type, run: &Run) -> Result<Option<Self>> {
        let (names, wallets) = match arguments {
            [scan_key, spend_key] => {
                (Vec::new(), vec![arguments::wallet(scan_key, spend_key, run.arguments.named("labels"))?])
            }
            _ => arguments::named_wallets(&arguments[0])?,
        };
        if run.arguments.is_given_null("labels") {
            let problem = "labels is NULL, as getvariable is for a variable that was never set";
            run.account.complain("labels", problem, "only the change label is scanned. For no labels, pass []")?;
        }
        let scan_keys: Vec<_> = wallets.iter().map(|wallet| wallet.keys().scan_bytes()).collect();
        run.track(scan_keys.iter().map(|key| &**key));
        let expects_keys = outputs::can_hold_keys(outputs)?;
        let filter = Filter::new(wallets, expects_keys, run.kernel);
        if !expects_keys {
            outputs::allow_prefixes(&filter)?;
        }
        Ok(Some(Self { filter, names }))
    }

    fn prepare(setup: &mut Option<Self>, deadline: Instant) -> Result<Option<Self>> {
        while let Some(wallets) = setup.as_mut().filter(|_| Instant::now() < deadline) {
            if wallets.filter.build_step() {
                return Ok(setup.take());
            }
        }
        Ok(None)
    }

    fn outputs(&self, elements: &Vector) -> Result<impl FnMut(Range<usize>, &mut Batch) -> Result<bool>> {
        let mut reader = outputs::Reader::new(elements)?;
        Ok(move |list, batch: &mut Batch| reader.read(list, batch, &self.filter))
    }

    fn operations(&self, rows: &Rows) -> &[Arc<Scan>] {
        self.filter.operations(rows)
    }

    fn emit(
        &self,
        batch: &Batch,
        Hit { row, operation, wallet }: Hit,
        state: &mut Option<Searching>,
        output: &mut Output,
        deadline: Instant,
    ) -> Result<bool> {
        let (number, wallet) = self.filter.wallet(operation, wallet);
        let Searching { search, tweak, payments } = state.get_or_insert_with(|| {
            let tweak = reference::decode(&batch.rows.tweaks[row], batch.rows.forms[row]).expect("a hit is valid");
            let search = Search::new(wallet.clone(), &tweak, outputs::of_row(batch, row));
            Searching { search, tweak: tweak.to_bytes().to_vec(), payments: Vec::new() }
        });
        while !output.is_full() {
            if let Some(Payment { output: found, key, k, label, spend_tweak }) = payments.pop() {
                let (name, index) = (self.names.get(number), outputs::position(batch, row, found));
                let (txid, height) = (batch.txid(row), batch.height(row));
                let cells: [&dyn Put; 9] =
                    [&name, &txid, &height, tweak, &index, &key, &k.cast_signed(), &label, &spend_tweak];
                output.push(&cells[usize::from(name.is_none())..]);
            } else if search.is_done() || Instant::now() > deadline {
                break;
            } else {
                search.step(payments);
                payments.reverse();
            }
        }
        Ok(search.is_done() && payments.is_empty())
    }
}
