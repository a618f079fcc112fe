"""Policies for several actions: the Bayes policy, and the tree and the linear rule that learn from gains."""

import pickle
import warnings
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.special import softmax
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from empulse_nb.actions import BayesPolicy, CostTable, LinearPolicy, TreePolicy
from empulse_nb.metrics import Cost, CostMatrix, Metric
from empulse_nb.models import AutoRiskClassifier, CSLogitClassifier, CSThresholdClassifier, WithCostColumns, compare

TABLE = CostTable(
    {
        "approve": {"repaid": 0, "late": "loan / 20", "default": "loan / 2"},
        "refer": {"repaid": 40, "late": "40 + loan / 50", "default": "40 + loan / 10"},
        "decline": {"repaid": "loan / 8", "late": "loan / 20", "default": 0},
    }
)


def loans(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["debt", "arrears"], index=rng.permutation(n) + 10)
    risk = softmax(np.column_stack([1.5 * X.debt - 1.5, X.arrears - 1, np.zeros(n)]), axis=1)
    y = np.array(TABLE.outcomes)[(rng.random((n, 1)) > risk.cumsum(axis=1)).sum(axis=1)]
    return X, y, pd.Series(rng.lognormal(7, 0.7, n), index=X.index), risk


X, Y, LOAN, RISK = loans(1500)
GAIN = TABLE.realised_gain(Y, loan=LOAN)
LEARNED = [TreePolicy(), TreePolicy(2), LinearPolicy()]


def bayes(estimator=None, **settings):
    return BayesPolicy(LogisticRegression() if estimator is None else estimator, **{"loss": TABLE, "cv": 3} | settings)


class TestBayesPolicy:
    def test_it_takes_the_lowest_expected_cost_by_hand(self):
        policy = bayes().fit(X, Y)
        p = policy.predict_risk(X)
        cost = pd.DataFrame(
            {
                "approve": LOAN * (p.late / 20 + p.default / 2),
                "refer": 40 + LOAN * (p.late / 50 + p.default / 10),
                "decline": LOAN * (p.repaid / 8 + p.late / 20),
            }
        )
        pd.testing.assert_frame_equal(policy.expected_gain(X, loan=LOAN), cost.rsub(cost.approve, axis=0))
        assert policy.predict(X, loan=LOAN).tolist() == cost.idxmin(axis=1).tolist()
        assert policy.score(X, Y, loan=LOAN) == approx(-TABLE(Y, cost.idxmin(axis=1), loan=LOAN))

    @pytest.mark.parametrize(
        "estimator",
        [
            LogisticRegression(class_weight={"default": 9, "late": 3, "repaid": 1}),
            RidgeClassifier(),
            make_pipeline(StandardScaler(), XGBClassifier(n_estimators=15, max_depth=2)),
            AutoRiskClassifier(candidates=["logit"]),
            FrozenEstimator(LogisticRegression(class_weight="balanced").fit(*loans(800, 1)[:2])),
        ],
    )
    def test_any_classifier_is_calibrated(self, estimator):
        assert np.abs(bayes(estimator).fit(X, Y).predict_proba(X) - RISK).mean() < 0.05

    def test_the_default_reads_a_raw_table(self):
        raw = pl.DataFrame(
            {"debt": X.debt.to_numpy()[:300], "late": np.where(X.arrears[:300] > 0, "yes", None).tolist()}
        )
        policy = BayesPolicy(loss=TABLE).fit(raw, Y[:300], loan=1000)
        assert TABLE.savings(Y[:300], policy.predict(raw), loan=1000) > 0.1

    def test_groups_keep_a_memory_from_looking_sure(self):
        rows = np.arange(300).repeat(3)
        near = X.to_numpy()[rows] + np.random.default_rng(0).normal(size=(900, 2)) * 1e-4
        nearest = bayes(KNeighborsClassifier(1))
        assert nearest.fit(near, Y[rows]).predict_proba(X.to_numpy()).max() > 0.9
        assert nearest.fit(near, Y[rows], groups=rows).predict_proba(X.to_numpy()).max() < 0.8

    def test_weights_and_base_rate_both_undo_undersampling(self):
        kept = (Y != "repaid") | (np.arange(len(Y)) % 4 == 0)
        weighted = bayes().fit(X[kept], Y[kept], sample_weight=np.where(Y[kept] == "repaid", 4, 1))
        shifted = bayes().fit(X[kept], Y[kept])
        assert np.abs(shifted.predict_proba(X) - RISK).mean() > 0.1
        shifted.set_params(base_rate=pd.Series(Y).value_counts(normalize=True).to_dict())
        assert np.abs(shifted.predict_proba(X) - RISK).mean() < 0.03
        assert np.abs(weighted.predict_proba(X) - RISK).mean() < 0.03

    @pytest.mark.parametrize("estimator", [XGBClassifier(n_estimators=3), AutoRiskClassifier(candidates=["logit"])])
    def test_an_outcome_that_is_unseen_or_seen_once_keeps_its_column(self, estimator):
        y = np.where(Y == "default", "late", Y).astype(object)
        with pytest.warns(UserWarning, match=r"never holds \['default'\]"):
            policy = bayes(estimator).fit(X, y)
        assert policy.predict_risk(X).mean().to_dict() == approx({"default": 0, "late": 0.45, "repaid": 0.55}, abs=0.05)
        policy.set_params(base_rate={"default": 0.1, "late": 0.3, "repaid": 0.6})
        assert policy.predict_risk(X)["default"].to_numpy() == approx(0.1)
        y[0] = "default"
        assert 0 < bayes(estimator).fit(X, y).predict_risk(X)["default"].mean() < 0.01

    @pytest.mark.parametrize("as_loss", [lambda matrix: matrix, lambda matrix: Metric(matrix, Cost())])
    def test_a_cost_matrix_decides_as_the_threshold_rule(self, as_loss):
        matrix = CostMatrix().add_fn_cost("loan / 2").add_fp_cost(100)
        y = np.where(Y == "default", "bad", "good")
        rule = CSThresholdClassifier(LogisticRegression(), loss=Metric(matrix, Cost()), pos_label="bad").fit(X, y)
        policy = bayes(loss=as_loss(matrix), pos_label="bad").fit(X, y)
        assert np.mean(policy.predict(X, loan=LOAN) == rule.predict(X, loan=LOAN)) > 0.995
        with pytest.raises(ValueError, match="pos_label"):
            bayes(loss=as_loss(matrix)).fit(X, y)

    def test_a_cost_may_name_a_column(self):
        raw = X.assign(amount=LOAN)
        policy = bayes(make_pipeline(StandardScaler(), LogisticRegression())).fit(raw, Y, loan="amount")
        pd.testing.assert_frame_equal(policy.expected_gain(raw, loan="amount"), policy.expected_gain(raw, loan=LOAN))
        assert policy.score(raw, Y, loan="amount") == policy.score(raw, Y, loan=LOAN)

    def test_its_tags_follow_its_costs(self):
        matrix = CostMatrix().add_fp_cost(1).add_fn_cost(2)
        losses = [matrix, Metric(matrix, Cost()), CostTable([[0, 1, 2], [9, 3, 2]]), TABLE, None]
        tags = [sklearn.utils.get_tags(bayes(loss=loss)).classifier_tags for loss in losses]
        assert [tag.multi_class for tag in tags] == [False, False, False, True, True]

    def test_score_refuses_a_cost_that_gives_the_outcome_away(self):
        with pytest.raises(ValueError, match="loan is the same for all rows of one outcome"):
            bayes().fit(X, Y).score(X, Y, loan=LOAN * (Y != "repaid"))

    def test_it_never_loses_to_one_action_on_its_training_rows(self):
        fallbacks = set()
        for seed in range(12):
            y = np.random.default_rng(seed).permutation(Y)[:150]
            loan = 600 + 40 * seed
            policy = bayes().fit(X[:150], y, loan=loan)
            assert policy.score(X[:150], y) >= -TABLE.realised(y, loan=loan).mean().min() - 1e-9
            assert policy.expected_gain(X).idxmax(axis=1).tolist() == policy.predict(X).tolist()
            fallbacks.add(policy.fallback_)
        assert fallbacks == {None, "shrinkage"}
        assert bayes().fit(X, Y, loan=LOAN).fallback_ is None

    def test_single_numbers_are_remembered_and_rows_are_not(self):
        assert bayes().fit(X, Y, loan=900).score(X, Y) == bayes().fit(X, Y).score(X, Y, loan=900)
        with pytest.raises(ValueError, match=r"predict needs \['loan'\]"):
            bayes(loss=clone(TABLE, safe=False).set_default(loan=1)).fit(X, Y, loan=LOAN).predict(X)

    def test_columns_and_routing_give_the_money_of_a_loop_by_hand(self):
        folds = KFold(2)
        by_hand = [bayes().fit(X.iloc[a], Y[a]).score(X.iloc[b], Y[b], loan=LOAN.iloc[b]) for a, b in folds.split(X)]
        priced = WithCostColumns(make_pipeline("passthrough", bayes()), {"loan": "amount"}, drop=True)
        assert cross_val_score(priced, X.assign(amount=LOAN), Y, cv=folds) == approx(by_hand)
        with sklearn.config_context(enable_metadata_routing=True):
            routed = bayes().set_fit_request(loan=False).set_score_request(loan=True)
            search = GridSearchCV(routed, {"estimator__C": [1]}, cv=folds).fit(X, Y, loan=LOAN)
        assert search.best_score_ == approx(np.mean(by_hand))

    def test_cost_columns_keep_the_index_through_a_pipeline(self):
        raw = X.assign(amount=LOAN)
        priced = WithCostColumns(make_pipeline(StandardScaler(), bayes()), {"loan": "amount"}).fit(raw, Y)
        assert priced.predict_risk(raw).index.equals(X.index)
        assert priced.expected_gain(raw).idxmax(axis=1).equals(pd.Series(priced.predict(raw), index=X.index))

    @pytest.mark.parametrize(
        ("call", "message"),
        [
            (lambda policy: policy.fit(X, np.where(Y == "late", "lait", Y)), "Did you mean 'late'"),
            (lambda policy: policy.fit(X, Y, lone=1), "Did you mean 'loan'"),
            (lambda policy: policy.fit(X, Y[:-1]), "y"),
            (lambda policy: policy.predict(X, loan=LOAN.sort_index()), "another order"),
            (lambda policy: policy.predict(X[["arrears", "debt"]], loan=1), "same order"),
            (lambda policy: clone(policy).set_params(loss=None).fit(X, Y), "Pass a CostTable"),
            (lambda policy: clone(policy).set_params(base_rate=0.1).fit(X, Y), "whose share"),
        ],
    )
    def test_bad_input_is_named_and_changes_nothing(self, call, message):
        policy = bayes().fit(X, Y)
        before = pickle.dumps(policy)
        with pytest.raises((ValueError, TypeError), match=message):
            call(policy)
        assert pickle.dumps(policy) == before


def best_total(table, gain, depth, min_leaf):
    """The most that any tree earns, by trying every one."""
    if len(gain) < min_leaf:
        return -np.inf
    totals = [gain.sum(axis=0).max()]
    for column, gaps_left in product(table.T if depth else [], (False, True)):
        for threshold in np.unique(column[~np.isnan(column)]):
            left = (column <= threshold) | (np.isnan(column) & gaps_left)
            totals.append(sum(best_total(table[side], gain[side], depth - 1, min_leaf) for side in (left, ~left)))
    return max(totals)


class TestTreePolicy:
    @settings(max_examples=30, deadline=None, derandomize=True)
    @given(st.integers(0, 10**6), st.integers(1, 2), st.integers(2, 4), st.sampled_from([1, 4]), st.booleans())
    def test_it_equals_brute_force(self, seed, depth, n_actions, min_leaf, has_gaps):
        rng = np.random.default_rng(seed)
        table = rng.integers(0, 5, size=(30, 3)).astype(float)
        table[rng.random(table.shape) < 0.2 * has_gaps] = np.nan
        gain = rng.normal(size=(30, n_actions)).round(seed % 3)
        weight = rng.uniform(0.5, 2, 30)
        policy = TreePolicy(depth, min_samples_leaf=min_leaf).fit(table, gain, weight)
        assert policy.score(table, gain, weight) * weight.sum() == approx(
            best_total(table, gain * weight[:, None], depth, min_leaf)
        )
        assert policy.tree_.n_node_samples.min() >= min_leaf

    @pytest.mark.parametrize("depth", [None, 2, 3])
    def test_it_finds_a_pure_interaction_inside_its_bins(self, depth):
        table = np.random.default_rng(0).normal(size=(3000, 12))
        gain = np.where((table[:, 3] > 0.03) == (table[:, 7] > -0.02), 1.0, -1.0)
        assert np.mean(TreePolicy(depth).fit(table, gain).predict(table) == (gain > 0)) > 0.998

    def test_a_deeper_tree_never_earns_less_on_its_rows(self):
        scores = [TreePolicy(depth).fit(X, GAIN).score(X, GAIN) for depth in range(5)]
        assert scores == sorted(scores) and scores[0] == approx(GAIN.mean().max())

    def test_rules_name_raw_columns_and_add_up_to_the_money(self):
        raw = pd.DataFrame({"plan": ["Gold", "basic", "basic", "silver"] * 25, "age": [30, 40, None, 50] * 25})
        gain = pd.DataFrame({"nothing": 0, "call": [9, -5, -5, -5] * 25, "text": [0, -1, 2, -1] * 25})
        policy = TreePolicy().fit(raw, gain)
        assert policy.score(raw, gain) == 11 / 4
        assert "call (25 rows; gains +9 per row, in all +225)" in policy.rules()
        assert "age is missing:\n    text" in policy.rules() or "age is missing and" in policy.rules()
        assert b"silver" not in pickle.dumps(policy)


class TestLinearPolicy:
    def test_two_actions_agree_with_cslogit(self):
        table = StandardScaler().fit_transform(X)
        logit = CSLogitClassifier(fp_cost=100).fit(table, Y == "default", fn_cost=LOAN.to_numpy() / 2)
        policy = LinearPolicy().fit(table, np.where(Y == "default", LOAN / 2, -100))
        assert policy.coef_[1] == approx(logit.coef_, rel=1e-3)

    def test_it_nears_the_bayes_policy(self):
        new, _, _, risk = loans(5000, 1)
        true_gain = TABLE.expected_gain(pd.DataFrame(risk, columns=TABLE.outcomes), loan=1000)
        policy = LinearPolicy().fit(X, TABLE.realised_gain(Y, loan=1000))
        assert policy.score(new, true_gain) > 0.96 * true_gain.max(axis=1).mean()

    def test_weight_is_repetition(self):
        count = np.arange(len(X)) % 3
        rows = np.arange(len(X)).repeat(count)
        weighted = LinearPolicy().fit(X, GAIN, count)
        assert np.mean(weighted.predict(X) == LinearPolicy().fit(X.iloc[rows], GAIN.iloc[rows]).predict(X)) > 0.995


@pytest.mark.parametrize("policy", LEARNED, ids=repr)
class TestLearnedPolicies:
    def test_units_and_orders_change_nothing(self, policy):
        expected = clone(policy).fit(X, GAIN).predict(X)
        rescaled = X * [1e4, 1e-3] + [5e4, 0]
        assert np.mean(clone(policy).fit(rescaled, 100 * GAIN).predict(rescaled) == expected) > 0.998
        assert np.mean(clone(policy).fit(X[::-1], GAIN.iloc[::-1, ::-1]).predict(X) == expected) > 0.998

    def test_gains_come_in_any_container(self, policy):
        fitted = clone(policy).fit(X, GAIN)
        from_polars = clone(policy).fit(pl.from_pandas(X), pl.from_pandas(GAIN))
        from_lists = clone(policy).fit(X.to_numpy().tolist(), GAIN.to_numpy().tolist())
        assert (from_polars.predict(X) == fitted.predict(X)).all()
        assert (fitted.actions_[from_lists.predict(X.to_numpy())] == fitted.predict(X)).all()
        assert fitted.score(X, GAIN.iloc[:, ::-1]) == fitted.score(X, GAIN.to_numpy())

    def test_text_dates_and_gaps(self, policy):
        rng = np.random.default_rng(0)
        raw = pd.DataFrame(
            {
                "customer_id": np.arange(400),
                "plan": rng.choice(np.array(["gold", "basic", None]), 400),
                "joined": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 1400, 400), "D"),
                "age": pd.array(np.where(rng.random(400) < 0.2, None, 40), dtype="Int64"),
            }
        )
        gain = pd.DataFrame({"nothing": 0, "call": np.where(raw.plan == "gold", 9, -9), "text": 2 * raw.age.isna() - 1})
        fitted = clone(policy).fit(raw, gain)
        assert (fitted.predict(raw.assign(plan=raw.plan.str.upper())) == gain.idxmax(axis=1)).all()

    def test_contributions_add_up_to_the_margins(self, policy):
        raw = X.assign(band=np.where(X.debt > 0.5, "high", "low"))
        fitted = clone(policy).fit(raw, GAIN)
        direction = np.array([-1.0, 0, 1])
        rest = fitted._action_margins(raw) @ direction - fitted._additive_terms(raw, direction).sum(axis=1)
        assert np.ptp(rest) < 1e-9

    def test_one_best_action_or_no_features_give_a_constant(self, policy):
        assert set(clone(policy).fit(X, GAIN.assign(refer=1e9)).predict(X)) == {"refer"}
        flat = X * 0
        assert set(clone(policy).fit(flat, GAIN).predict(flat)) == {GAIN.mean().idxmax()}

    def test_it_works_in_a_search_around_a_pipeline(self, policy):
        with sklearn.config_context(enable_metadata_routing=True):
            search = GridSearchCV(make_pipeline(StandardScaler(), policy), {}, cv=2).fit(X, GAIN)
        assert search.best_score_ > GAIN.mean().max()

    def test_bad_input_is_named_and_changes_nothing(self, policy):
        with pytest.raises(NotFittedError):
            clone(policy).predict(X)
        fitted = clone(policy).fit(X, GAIN)
        fitted.predict(X)  # a tree keeps its splits in a second layout from its first use on
        before = pickle.dumps(fitted)
        for call, message in [
            (lambda: fitted.fit(X, GAIN.sort_index()), "another order"),
            (lambda: fitted.fit(X, GAIN.assign(refer=np.nan)), "gain.'refer'."),
            (lambda: fitted.fit(X, GAIN.to_numpy()[1:]), "gain"),
            (lambda: fitted.score(X, GAIN.rename(columns={"refer": "refre"})), "Did you mean 'refer'"),
            (lambda: fitted.predict(X[["arrears", "debt"]]), "same order"),
        ]:
            with pytest.raises(ValueError, match=message):
                call()
        assert pickle.dumps(fitted) == before


@pytest.mark.parametrize("policy", [TreePolicy(), LinearPolicy()], ids=repr)
def test_defaults_stay_near_the_best_single_action_on_noise(policy):
    regrets = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        table = rng.normal(size=(600, 8))
        fitted = clone(policy).fit(table, [0, -1.5, -1.5] + rng.normal(size=(600, 3)) * [0, 10, 10])
        regrets.append(np.mean(fitted.predict(rng.normal(size=(1000, 8))) != 0))
    assert np.mean(regrets) < 0.12


@pytest.mark.parametrize("policy", [TreePolicy(), LinearPolicy()], ids=repr)
@pytest.mark.parametrize("how", ["copies", "copies with a row number", "groups"])
def test_a_customer_s_other_rows_are_no_evidence(policy, how):
    who = np.arange(150).repeat(8)
    fallbacks = []
    for rng in map(np.random.default_rng, range(5)):
        table = pd.DataFrame(rng.normal(size=(150, 5))[who]).add_prefix("x")
        gain = ([0, -3, -3] + rng.normal(size=(150, 3)) * [0, 10, 10])[who]
        if how == "copies with a row number":
            table["row"] = np.arange(len(who))
        if how == "groups":
            table += rng.normal(0, 0.01, table.shape)
        fallbacks.append(clone(policy).fit(table, gain, groups=who if how == "groups" else None).fallback_)
    assert fallbacks.count("blanket policy") >= 4
    assert clone(policy).fit(X, GAIN).fallback_ is None


@pytest.mark.parametrize("policy", [bayes(), bayes(AutoRiskClassifier(candidates=["logit"])), *LEARNED], ids=repr)
def test_a_row_number_is_refused_only_if_it_predicts(policy):
    def fit(order):
        target = Y[order] if isinstance(policy, BayesPolicy) else GAIN.iloc[order]
        return clone(policy).fit(X.iloc[order].assign(row=np.arange(len(X))), target)

    with pytest.raises(ValueError, match="'row'"):
        fit(Y.argsort(kind="stable"))
    with warnings.catch_warnings(action="ignore"):  # a plain logit converges slowly on a row number
        fitted = fit(np.arange(len(X)))
    if not isinstance(getattr(policy, "estimator", None), LogisticRegression):
        assert fitted.columns_.read_as["row"] == "left out: identifier"


@pytest.mark.parametrize("estimator", [LogisticRegression(), AutoRiskClassifier(candidates=["logit"])], ids=repr)
def test_folds_that_lack_an_outcome_are_refused(estimator):
    order = Y.argsort(kind="stable")
    with pytest.raises(ValueError, match="cv gives split 0 no training row"):
        bayes(estimator, cv=KFold(3)).fit(X.iloc[order], Y[order])


def test_the_tree_its_rules_and_the_scorecard_name_the_same_columns():
    raw = X.assign(customer_id=np.arange(len(X)), plan=np.resize(["gold", "basic", "none"], len(X))).iloc[:, ::-1]
    for name, pays in {"debt": raw.debt > 0, "plan=gold": raw.plan == "gold"}.items():
        gain = np.where(pays, 1.0, -1.0)
        tree = TreePolicy(1).fit(raw, gain)
        assert tree.get_feature_names_out()[tree.tree_.feature[0]] == name
        assert name.split("=")[0] in tree.rules()
        linear = LinearPolicy().fit(raw, gain)
        assert linear.get_feature_names_out()[linear.coef_[1].argmax()] == linear.weights_[1][1:].idxmax() == name


@pytest.mark.parametrize(
    "policy", [bayes(), BayesPolicy(AutoRiskClassifier(candidates=["logit"]), loss=TABLE), *LEARNED[1:]]
)
def test_a_stored_policy_answers_as_before_and_holds_no_rows(policy):
    skops = pytest.importorskip("skops.io")
    is_bayes = isinstance(policy, BayesPolicy)
    fitted = clone(policy).fit(X, Y, loan=900) if is_bayes else clone(policy).fit(X.assign(late=Y), GAIN)
    table = X if is_bayes else X.assign(late=Y)
    stored = skops.dumps(fitted)
    for opened in (skops.loads(stored, skops.get_untrusted_types(data=stored)), pickle.loads(pickle.dumps(fitted))):
        assert (opened.predict(table) == fitted.predict(table)).all()
    assert len(pickle.dumps(fitted)) < 8 * len(X)


PRICED = X.assign(amount=LOAN)
SCALED_LOGIT = make_pipeline(StandardScaler(), LogisticRegression())
TRIAL = {"loss": TABLE, "loan": "amount", "cv": KFold(2), "reference": SCALED_LOGIT}


class TestCompare:
    def test_it_counts_the_money_of_held_out_actions(self):
        stale = CostTable(np.ones((3, 3)) - np.eye(3), outcomes=TABLE.outcomes)
        priced = WithCostColumns(make_pipeline(StandardScaler(), bayes(loss=stale)), {"loan": "amount"})
        searched = GridSearchCV(make_pipeline(StandardScaler(), bayes(loss=stale)), {}, cv=2)
        found = compare({"priced": priced, "search": searched, "tree": TreePolicy(2)}, PRICED, Y, **TRIAL)
        priced.estimator[-1].set_params(loss=TABLE)
        actions = cross_val_predict(priced, PRICED, Y, cv=KFold(2))
        assert found.savings[["priced", "search"]].tolist() == approx([TABLE.savings(Y, actions, loan=LOAN)] * 2)
        by_tree = cross_val_predict(TreePolicy(2), PRICED, GAIN, cv=KFold(2))
        assert found.profit["tree"] == approx(-TABLE(Y, by_tree, loan=LOAN))
        assert found.profit["always refer"] == approx(-TABLE.realised(Y, loan=LOAN).refer.mean())

    def test_limits_hold_for_the_whole_table(self):
        models = {"bayes": bayes(SCALED_LOGIT), "linear": LinearPolicy(), "tree": TreePolicy(2)}
        free = compare(models, PRICED, Y, **TRIAL).profit
        loose = compare(models, PRICED, Y, capacity={"refer": len(Y)}, **TRIAL).profit
        assert loose[free.index].to_numpy() == approx(free.to_numpy())
        closed = compare(models, PRICED, Y, capacity={"decline": 0}, budget=0, spend={"refer": 40}, **TRIAL)
        assert closed.profit.to_numpy() == approx(free["always approve"])

    def test_a_classifier_is_judged_if_its_labels_are_actions(self):
        abstain = CostTable({"late": {"late": 0, "ok": 1}, "ok": {"late": 5, "ok": 0}, "ask": {"late": 0.4, "ok": 0.4}})
        y = np.where(Y == "late", "late", "ok")
        found = compare([DummyClassifier()], X, y, loss=abstain, reference=LogisticRegression(), cv=2)
        assert found.profit["DummyClassifier"] == found.profit["always ok"]
        with pytest.raises(ValueError, match="does not choose among"):
            compare([LogisticRegression(class_weight="balanced")], PRICED, Y, **TRIAL)
        plain = compare([TreePolicy(0)], X, Y == "late", fp_cost=1, fn_cost=1, reference=LogisticRegression(), cv=2)
        assert plain.profit["TreePolicy"] == approx(-np.mean(Y == "late"))

    def test_weights_of_two_halve_what_a_budget_buys_on_each_day(self):
        limits = {"spend": {"refer": 40}, "by": np.arange(len(Y)) % 3, **TRIAL}
        once = compare([bayes(SCALED_LOGIT)], PRICED, Y, budget=800, **limits).profit
        twice = compare(
            [bayes(SCALED_LOGIT)], PRICED, Y, budget=1600, sample_weight=np.full(len(Y), 2), **limits
        ).profit
        assert twice["BayesPolicy"] == approx(once["BayesPolicy"], rel=0.01)
        assert once["BayesPolicy"] < compare([bayes(SCALED_LOGIT)], PRICED, Y, **TRIAL).profit["BayesPolicy"] - 1


def test_the_default_tree_finds_a_pure_interaction_in_a_wide_table():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(1500, 300))
    true = np.sign(wide[:, 170] * wide[:, 290])
    gain = np.column_stack([np.zeros(1500), true + 2 * rng.normal(size=1500)])
    assert np.mean(TreePolicy().fit(wide, gain).predict(wide) == (true > 0)) > 0.95
