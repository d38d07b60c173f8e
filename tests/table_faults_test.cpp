// Columns that are easily misread, and tables on which a network easily fails.
#include <ffwd/table.hpp>

#include "support/files.hpp"
#include "support/support.hpp"

namespace table_faults_test {

test::fs::path get_path(const std::string& name) {
  return FFWD_TESTS_DIRECTORY "/faults/tables/" + name;
}

// The target is the last column.
Table read_table(const std::string& name, TableOptions options = {}) {
  const std::string text = test::read_file_bytes(get_path(name));
  const std::string header = text.substr(0, text.find('\n'));
  if (options.targets.empty())
    options.targets = {detail::str_cat({"#", 1 + std::ranges::count_if(header, [](char c) {
                                               return c == ',' || c == ';' || c == '\t';
                                             })})};
  return {get_path(name), options};
}

const FitOptions low_effort{.effort = 0.05, .threads = 1};

TableFit fit_table(const std::string& name, double effort = low_effort.effort) {
  return read_table(name).fit({.effort = effort, .threads = 1});
}

std::string join_lines(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += line + '\n';
  return text;
}

// The first column of what a model predicts for a file.
std::vector<double> predict_values(const TableModel& model, const std::string& name) {
  std::stringstream out;
  model.predict_file(get_path(name), out);
  std::vector<double> values;
  std::string line;
  for (std::getline(out, line); std::getline(out, line);) values.push_back(std::stod(line));
  return values;
}

TEST_CASE("Units, times, dates and identifiers are inferred", "[table_faults]") {
  const std::pair<const char*, const char*> cases[] = {
      {"units.csv", "weight: numbers in kg"},
      {"currency.csv", "income: numbers in ₹"},
      {"times.csv", "duration: numbers (h:mm:ss in seconds)"},
      {"dollars.csv", "salary: target, numbers in $"},
      {"dates.csv", "date: dates"},
      {"zip.csv", "zip: numbers"},
      {"many.csv", "shop: 400 categories"},
      {"region_na.csv", "3 classes ('APAC', 'EMEA', 'NA')"},
      {"ids.csv", "CustomerID: left out"}};
  for (const auto& [name, expected] : cases) {
    const std::string summary = join_lines(read_table(name).summary());
    CHECK_THAT(summary, FFWD_CONTAINS(expected));
  }
  CHECK_THAT(join_lines(read_table("zip.csv", {.categories = {"zip", "rooms"}}).summary()),
             FFWD_CONTAINS("zip: 60 categories\nrooms: 5 categories"));
  CHECK_THROWS_ERROR("line 2, zone: 'A' is not a date",
                     read_table("units.csv", {.dates = {"zone"}}));
  CHECK_THROWS_ERROR("zone has no numbers", read_table("units.csv", {.numbers = {"zone"}}));
}

TEST_CASE("Distinct values stay distinct", "[table_faults]") {
  const test::TemporaryDirectory directory;
  const auto summarize_text = [&](const std::vector<std::string>& cells, const char* target = "y") {
    std::string text = "x,y\n";
    for (std::size_t i = 0; i < 24; ++i)
      text += detail::str_cat({cells[i % cells.size()], ",", i, ".5\n"});
    return join_lines(Table(directory.write("a.csv", text), {.targets = {target}}).summary());
  };
  CHECK_THROWS_ERROR("line 3, x: the amount is in €", summarize_text({"$5", "€6"}));
  CHECK_THROWS_ERROR("may have the year first",
                     summarize_text({"24-02-13", "24-02-27", "24-03-01"}));
  CHECK_THAT(summarize_text({"NA", "EU", "APAC"}), FFWD_CONTAINS("x: 3 categories ("));
  CHECK_THAT(summarize_text({"100000000000000001", "100000000000000002"}),
             FFWD_CONTAINS("x: 2 categories"));
  CHECK_THAT(summarize_text({"1 hr", "2 hrs", "3 Hrs"}), FFWD_CONTAINS("from 1 to 3"));
  CHECK_THAT(summarize_text({"2022-09-19 01:06:00 EST", "2022-09-20 1:06 PM PST"}),
             FFWD_CONTAINS("x: dates"));
  for (const auto& [cells, expected] :
       std::vector<std::pair<std::vector<std::string>, const char*>>{
           {{"Y", "N", "yes", "FALSE", "1"}, "2 categories"},
           {{"N", "T"}, "('N', 'T')"},
           {{"Iron", "IRON", "iron", "TiN", "Tin", "Co", "CO"}, "5 categories"},
           {{"A2", "Ａ２", "A²"}, "2 categories"},
           {{"AABB", "aabb", "AaBb"}, "3 categories"},
           {{"5 mm", "2 m", "3 km"}, "numbers in m from 0.005 to 3000"},
           {{"10u", "4.7n", "1m"}, "from 4.7e-09 to 0.001"},
           {{"007", "0042"}, "numbers from 7 to 42"},
           {{"8:30", "12:15"}, "(a:bb as 60 a + bb) from 510 to 735"}}) {
    CHECK_THAT(summarize_text(cells), FFWD_CONTAINS(expected));
  }
  CHECK_THROWS_ERROR("two versions", summarize_text({"1.1", "1.10", "1.2"}));
  CHECK_THROWS_ERROR("--numbers 'x:h:mm'", summarize_text({"8:30", "1:02:03"}));
  CHECK_THROWS_ERROR("'470' has no unit", summarize_text({"5 mV", "2 V", "470"}));
  CHECK_THAT(summarize_text({"0", "1", "1", "unknown"}, "x"), FFWD_CONTAINS("2 classes"));
  CHECK(detail::table::parse_number("1,23,456", detail::table::DecimalMark::dot) == 123'456);
}

TEST_CASE("Other encodings are read by name, and an accent has one spelling", "[table_faults]") {
  CHECK_THROWS_ERROR("--encoding windows-1252", read_table("cp1252.csv"));
  CHECK_THROWS_ERROR("--encoding utf-16", read_table("utf16.txt"));
  CHECK_THROWS_ERROR("encoding is 'latin-99'", read_table("cp1252.csv", {.encoding = "latin-99"}));
  const std::string summary =
      join_lines(read_table("cp1252.csv", {.encoding = "windows-1252"}).summary());
  CHECK_THAT(summary, FFWD_CONTAINS("Fläche: numbers"));
  CHECK(join_lines(read_table("utf16.txt", {.encoding = "utf-16"}).summary()) == summary);
  CHECK(detail::table::normalize_spelling("Zu\xCC\x88rich") == "Z\xC3\xBCrich");
}

TEST_CASE("New rows are read as training's were, or refused with the cause", "[table_faults]") {
  CHECK_THROWS_ERROR("line 3, rate: '12.5' has no %",
                     predict_values(fit_table("percent.csv").model, "percent_new.csv"));
  CHECK(std::abs(predict_values(fit_table("sqft.csv").model, "sqft_new.csv").at(0) / 625'000 - 1) <
        0.05);
  const std::vector<double> costs = predict_values(fit_table("yesno.csv").model, "yesno_new.csv");
  CHECK(std::set(costs.begin(), costs.end()).size() == 2);

  const TableFit sales = fit_table("dates.csv");
  const std::vector<double> days = predict_values(sales.model, "dates_new.csv");
  CHECK(days.at(1) > 2 * days.at(0));
  CHECK(sales.held_out.starts_with("the latest fifth by date"));

  const TableModel houses = fit_table("houses.csv").model;
  const TablePrediction outside = houses.predict({{"area", 80}, {"rooms", -999}});
  CHECK_THAT(join_lines(outside.warnings),
             FFWD_CONTAINS("rooms: '-999' is outside training's range, 1 to 5"));
  // The network itself takes the numbers as they are.
  CHECK(houses.network().notes.at("input_names") == "area\nrooms\n");
  CHECK(houses.network().notes.at("output_names") == "price\n");
  const double direct = houses.network().feedforward(Eigen::Vector2f(80, -999))[0];
  CHECK(std::abs(direct / outside.values[0] - 1) < 1e-6);
}

TEST_CASE("Outliers, skew and many categories do not degrade a fit", "[table_faults]") {
  CHECK(fit_table("sentinel.csv", 1).scores[0].model > 0.88);
  CHECK(fit_table("skew.csv").scores[0].model > 0.95);
  CHECK(fit_table("many.csv").scores[0].model > 0.95);
  CHECK(fit_table("heavy.csv").predicted.minCoeff() > 0);
  const TableScore loss = fit_table("weak_signal.csv").scores[1];
  CHECK(loss.model < loss.constant);
  CHECK(fit_table("intclass20.csv").model.network().class_names.size() == 20);
}

TEST_CASE("Duplicate rows do not leak, and target leakage is reported", "[table_faults]") {
  CHECK(fit_table("duplicates.csv", 0.4).scores[0].model < 0.1);
  CHECK(join_lines(fit_table("leak.csv").warnings).starts_with("tax alone determines the target"));
  const TableFit houses = fit_table("houses.csv");
  CHECK(houses.warnings.empty());
  CHECK(houses.importances[0].column == "area");
}

TEST_CASE("Scores and intervals hold on new rows", "[table_faults]") {
  const test::TemporaryDirectory directory;
  detail::Random random(1);
  const auto write_rows = [&](const std::string& name, int count) {
    std::string text = "x,y\n";
    for (int i = 0; i < count; ++i) {
      const double x = 10 * random.uniform();
      text += detail::str_cat({x, ",", 10 * x + (1 + x) * random.normal(), "\n"});
    }
    return directory.write(name, text);
  };
  const TableFit fit =
      Table(write_rows("old.csv", 2000), {.targets = {"y"}}).fit({.effort = 0.4, .threads = 1});
  const auto new_path = write_rows("new.csv", 4000);
  CHECK(std::abs(fit.model.score_file(new_path).first.scores[1].model / fit.scores[1].model - 1) <
        0.08);

  const double coverage = 0.9;
  std::stringstream out;
  fit.model.predict_file(new_path, out, {.keep = {"y"}, .interval = coverage});
  std::string line;
  std::getline(out, line);
  CHECK(line == "y,predicted y,low y,high y");
  double covered[2] = {};  // among the small predictions and the large, whose errors differ
  double counts[2] = {};
  char comma = 0;
  for (double y = 0, prediction = 0, low = 0, high = 0;
       out >> y >> comma >> prediction >> comma >> low >> comma >> high;) {
    ++counts[prediction < 50 ? 0 : 1];
    covered[prediction < 50 ? 0 : 1] += low <= y && y <= high ? 1 : 0;
  }
  for (const int half : {0, 1}) CHECK(std::abs(covered[half] / counts[half] - coverage) < 0.03);
  CHECK_THROWS_ERROR("too few for an interval",
                     fit.model.predict_file(new_path, out, {.interval = 0.9999}));
}

std::string summarize_file(const std::string& name, const TableOptions& options = {}) {
  return join_lines(read_table("engineering/" + name, options).summary());
}

TableFit fit_engineering_table(const std::string& name, double effort = low_effort.effort) {
  return fit_table("engineering/" + name + ".csv", effort);
}

TEST_CASE("Instrument files are read literally", "[table_faults]") {
  const std::pair<const char*, const char*> cases[] = {
      {"answers.csv", "dopant: 3 categories"},
      {"answers_target3.csv", "3 classes ('F', 'N', 'T')"},
      {"version.csv", "('1.1', '1.10', '1.2.3', '2.0-beta')"},
      {"sodium.csv", "('K', 'Li', 'Na')"},
      {"milli.csv", "numbers in Ω from 0.0017 to 96500000"},
      {"lap.csv", "from 80.5 to 89.91"},
      {"suffix.csv", "from 360 to 29740"},
      {"fortran_target.csv", "torque: target, numbers from 0.179 to 16.701"},
      {"modulus.csv", "E: numbers"},
      {"reynolds.csv", "Reynolds number: numbers"},
      {"cycle.csv", "cycle: numbers from 1 to 100"},
      {"exponent_unit.csv", "force: numbers in N from 0.16 to 9.7"}};
  for (const auto& [name, expected] : cases)
    CHECK_THAT(summarize_file(name), FFWD_CONTAINS(expected));
  for (const char* name : {"spaces.dat", "units_row.csv", "r_row_names.csv", "comment_top.csv",
                           "comment_middle.csv", "numpy_header.csv"}) {
    CAPTURE(name);
    const std::string summary = summarize_file(name, {.targets = {"torque"}});
    CHECK(summary.starts_with("30 rows\n"));
    CHECK_THAT(summary,
               FFWD_CONTAINS("force: numbers from 0.16 to 9.7\narm: numbers from 1.02 to 1.9\n"
                             "torque: target, numbers from 0.179 to 16.701\n"));
  }
  CHECK_THROWS_ERROR("line 3, duration: '43:00' may be hours", summarize_file("clock.csv"));
  CHECK_THAT(summarize_file("clock.csv", {.numbers = {"duration:h:mm"}}),
             FFWD_CONTAINS("(h:mm in seconds) from 3633"));
  CHECK_THROWS_ERROR("line 2, y: -9999 is far", summarize_file("sentinel.csv"));
  CHECK_THAT(summarize_file("sentinel.csv", {.missing = {"-9999.0"}}),
             FFWD_CONTAINS("to 19.92, 8 missing"));
  CHECK_THROWS_ERROR("line 42, a: 6366",
                     summarize_file("two_targets.csv", {.targets = {"a", "b"}}));
  CHECK_THAT(summarize_file("two_targets.csv", {.targets = {"a", "b"}, .keep_outliers = true}),
             FFWD_CONTAINS("to 6366"));
}

TEST_CASE("New cells mean what they meant in training", "[table_faults]") {
  const auto fit_and_predict = [](const std::string& name, const std::string& suffix = "_new.csv") {
    return predict_values(fit_engineering_table(name).model, "engineering/" + name + suffix);
  };
  CHECK_THROWS_ERROR("no column 'T'", fit_and_predict("case", "_new2.csv"));
  const TableFit race =
      read_table("engineering/clock.csv", {.numbers = {"duration:m:ss"}}).fit(low_effort);
  CHECK(std::abs(predict_values(race.model, "engineering/clock_new.csv").at(1) - 3000) < 1);
  CHECK(std::abs(fit_and_predict("suffix").at(0) - 0.47) < 1e-3);
  CHECK(fit_and_predict("version").at(1) > 45);
  const std::vector<double> powers = fit_and_predict("zone");
  CHECK((powers.at(0) == powers.at(1) && powers[0] > 900));

  std::ostringstream out;
  read_table("engineering/cp1258.csv", {.encoding = "windows-1258"})
      .fit(low_effort)
      .model.predict_file(get_path("engineering/cp1258_new.csv"), out,
                          {.keep = {"plan"}, .encoding = "windows-1258"});
  CHECK(out.str().substr(out.str().rfind('\n', out.str().size() - 2)).starts_with("\nAB,10."));
}

TEST_CASE("Validation selects the recipe that fits a law", "[table_faults]") {
  const TableFit spring = fit_engineering_table("spring");
  CHECK(spring.recipe == "linear");
  CHECK(std::abs(spring.model.predict({{"load", 145}, {"temp", 20}}).values[0] / 290 - 1) < 0.02);
  std::ostringstream out;  // Each row is outside the training range, or has a missing value.
  spring.model.predict_file(get_path("engineering/spring_new.csv"), out, {.interval = 0.8});
  CHECK(std::ranges::count(out.str(), '\n') == 6);
  for (std::istringstream lines(out.str().substr(out.str().find('\n') + 1)); lines.peek() > 0;) {
    std::string line;
    std::getline(lines, line);
    CHECK(line.ends_with(",,"));
  }

  const TableFit arrhenius = fit_engineering_table("arrhenius");
  CHECK(arrhenius.logarithmic_targets == std::vector<std::string>{"rate"});
  CHECK(std::abs(arrhenius.model.predict({{"temp", 320}}).values[0] / 0.014 - 1) < 0.1);
  CHECK(fit_engineering_table("tiny").scores[0].model > 0.9999);
  CHECK(fit_engineering_table("zone_8days")
            .model.score_file(get_path("engineering/zone_next.csv"))
            .first.scores[0]
            .model > 0.99);

  const auto read_samples = [](const std::string& name) {
    const auto table =
        detail::table::read_table(get_path("engineering/" + name), {.targets = {"y"}});
    const detail::table::Encoder encoder(table, table.targets);
    return Dataset<float>{Matrix<float>(encoder.encode_training_inputs(table.rows)),
                          encoder.encode_training_targets(table.rows, false)};
  };
  const double fit_error =
      rmse(fit(read_samples("smooth.csv"), low_effort).network, read_samples("smooth_new.csv"));
  CHECK(fit_engineering_table("smooth")
            .model.score_file(get_path("engineering/smooth_new.csv"))
            .first.scores[1]
            .model < 1.5 * fit_error);
}

TEST_CASE("Grids, series and groups are scored on held-out levels, times and groups",
          "[table_faults]") {
  const TableFit grid = fit_engineering_table("grid");
  const double new_error =
      grid.model.score_file(get_path("engineering/grid_new.csv")).first.scores[1].model;
  CHECK(grid.held_out == "held-out levels of the grid");
  CHECK((new_error < grid.scores[1].model && new_error < 3));
  CHECK(fit_engineering_table("walk").scores[0].model < 0.2);

  // The target is a random constant per specimen, and x identifies the specimen.
  detail::Random random(1);
  std::string text = "specimen,x,y\n";
  for (int specimen = 0; specimen < 12; ++specimen) {
    const double y = random.normal();
    for (int i = 0; i < 20; ++i)
      text += detail::str_cat(
          {"s", specimen, ",", specimen * 5 % 12 + random.uniform() / 10, ",", y, "\n"});
  }
  const test::TemporaryDirectory directory;
  const auto path = directory.write("groups.csv", text);
  CHECK(Table(path, {.targets = {"y"}}).fit(low_effort).scores[0].model > 0.9);
  const TableFit grouped = Table(path, {.targets = {"y"}, .group = "specimen"}).fit({.threads = 1});
  CHECK((grouped.scores[0].model < 0.5 && grouped.actual.cols() == 240));
}

TEST_CASE("The network includes offsets and missing values, and is small", "[table_faults]") {
  const TableModel origin = fit_engineering_table("origin").model;
  REQUIRE(origin.double_network());
  CHECK(std::abs(origin.double_network()->feedforward(Vector<double>::Constant(1, 50))[0] -
                 10'000'025) < 1e-3);
  CHECK(origin.network().feedforward(Vector<float>::Constant(1, 50))[0] == 10'000'025);

  const TableModel model = fit_engineering_table("missing").model;
  CHECK(model.network().notes.at("input_names") ==
        "pressure\npressure is missing\nmaterial is Brass\nmaterial is Steel\n");
  const double expected = model.predict({{"pressure", ""}, {"material", "Steel"}}).values[0];
  for (const float ignored_value : {0.0F, 140.0F})
    CHECK(model.network().feedforward(Eigen::Vector4f(ignored_value, 1, 0, 1))[0] ==
          static_cast<float>(expected));

  const Fit<float> largest = fit(test::make_random_matrix<float>(2, 200),
                                 test::make_random_matrix<float>(1, 200), {.tabular = true});
  CHECK(largest.network.parameter_count() * 4 < 19'000);
}

}  // namespace table_faults_test
