// The three-source reduction in RDataFrame: the peer that benchmarks/ times nimrod-ml against.
//
// It is compiled, with typed columns and no JIT. It is handed the finished source fits, as the
// table of shares and the constants that benchmarks/peers.py writes, and so makes one pass only.
// It selects the same events as nimrod-ml and stores the same values.
//
//   g++ -O3 -march=native -DSTANDALONE -x c++ rdataframe_reduce.C $(root-config --cflags --libs)

#include <ROOT/RDataFrame.hxx>
#include <ROOT/RVec.hxx>
#include <TROOT.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <fstream>
#include <set>
#include <string>
#include <vector>

namespace peer {

using ROOT::RVec;
constexpr int kCharge = 12, kMassColumns = 321, kSpecies[4][5] = {{6, 6, 6, 6, 6}, {0, 0, 1, 2, 2}, {3, 3, 3, 3, 4}, {5, 5, 5, 5, 5}};

struct Settings {
   std::uint64_t key;
   double cut, targetLike, fused, projectileLike; // each the sinh of a rapidity
   double step, backward, rows, columns;          // of the table of shares
   double massNumber, perNeutron, unseenEnergy, unseenMass;
   double centreVelocity;
};

struct Source {
   bool selected = false;
   RVec<short> z, a, zm;
   RVec<float> px, py, pz, beta;
   float kinetic = 0, q = 0, neutronEnergy = 0, massNumber = 0;
   double exPerA = 0;
   int zTotal = 0, multTotal = 0, zBound = 0, zMax = 0, z2 = 0, zAhead = 0, zNear = 0, zBetween = 0;
   short neutrons = 0;
   float pzTotal = 0, et12 = 0, thetaFlow = 0, sphericity = 0, nOverZ = 0, qShape = 0, eOutside = 0;
};

using Vector = std::array<double, 3>;

Vector seenFrom(const Vector &frame, double gamma, const Vector &p, double energy)
{
   const double kick = gamma * (gamma / (1 + gamma) * (frame[0] * p[0] + frame[1] * p[1] + frame[2] * p[2]) - energy);
   return {p[0] + kick * frame[0], p[1] + kick * frame[1], p[2] + kick * frame[2]};
}

// From the largest eigenvalue of the tensor xx, yy, zz, xy, xz, yz, in closed form.
void setFlow(Source &source, std::array<double, 6> tensor)
{
   const double trace = tensor[0] + tensor[1] + tensor[2];
   for (int i = 0; i < 6; ++i)
      tensor[i] = tensor[i] / trace - (i < 3) / 3.;
   const auto [xx, yy, zz, xy, xz, yz] = tensor;
   const double size = std::sqrt((xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)) / 6);
   const double determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz);
   const double top = 2 * size * std::cos(std::acos(std::clamp(determinant / (2 * size * size * size), -1., 1.)) / 3);
   const double along = ((top - xx) * (top - yy) - xy * xy) / std::max(3 * (top * top - size * size), 1e-12);
   source.thetaFlow = std::acos(std::sqrt(std::clamp(along, 0., 1.))) * 180 / M_PI;
   source.sphericity = 1 - 1.5 * top;
}

std::uint64_t mix(std::uint64_t key, std::uint64_t counter)
{
   auto x = key + (counter + 1) * 0x9E3779B97F4A7C15ULL;
   x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL;
   x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL;
   return x ^ (x >> 31);
}

} // namespace peer

void rdataframe_reduce(const char *input, const char *tables, const char *output, int threads)
{
   using namespace peer;
   Settings s;
   std::ifstream file(tables, std::ios::binary);
   file.read(reinterpret_cast<char *>(&s), sizeof s);
   std::vector<double> masses(119 * kMassColumns);
   std::vector<float> shares(7 * s.rows * s.columns);
   file.read(reinterpret_cast<char *>(masses.data()), masses.size() * sizeof(double));
   file.read(reinterpret_cast<char *>(shares.data()), shares.size() * sizeof(float));

   auto rebuild = [&](Long64_t entry, const RVec<int> &z, const RVec<int> &a, const RVec<float> &px,
                      const RVec<float> &py, const RVec<float> &pz) {
      Source source;
      auto mass = [&](size_t i) { return masses[z[i] * kMassColumns + a[i]]; };
      auto faster = [&](size_t i, double sinh) {
         return pz[i] > 0 && pz[i] * pz[i] > sinh * sinh * (mass(i) * mass(i) + px[i] * px[i] + py[i] * py[i]);
      };
      int light = 0, heavy = 0, ahead = 0, behind = 0, central = 0;
      for (size_t i = 0; i < z.size(); ++i) {
         if (z[i] <= 3)
            light += z[i];
         else if (faster(i, s.cut))
            heavy += z[i], ahead = std::max(ahead, z[i]);
         else if (faster(i, s.targetLike))
            behind = std::max(behind, z[i]), central = faster(i, s.fused) ? std::max(central, z[i]) : central;
      }
      const int residue = ahead >= 5 ? central : behind;
      if (heavy > kCharge || heavy + light < kCharge || (residue >= 5 && residue > ahead))
         return source;

      RVec<unsigned> members;
      int charge = 0;
      const auto key = mix(s.key, entry);
      for (size_t i = 0; i < z.size(); ++i) {
         bool joins;
         if (z[i] <= 3) {
            const double steps = 1 / (mass(i) * s.step);
            const size_t row = std::min(std::max(pz[i] * steps + s.backward / s.step, 0.), s.rows - 1);
            const size_t column = std::min(std::sqrt(px[i] * px[i] + py[i] * py[i]) * steps, s.columns - 1);
            const size_t cell = (kSpecies[z[i]][std::min(a[i], 4)] * size_t(s.rows) + row) * size_t(s.columns) + column;
            joins = ((mix(key, i) >> 12) + 0.5) * 0x1p-52 < shares[cell];
         } else
            joins = faster(i, s.cut);
         if (joins)
            members.push_back(i), charge += z[i];
      }
      if (charge != kCharge)
         return source;

      double x = 0, y = 0, along = 0, energy = 0, restMass = 0, nucleons = 0;
      source.zm.resize(kCharge);
      for (auto i : members) {
         x += px[i], y += py[i], along += pz[i], restMass += mass(i), nucleons += a[i];
         energy += std::sqrt(mass(i) * mass(i) + double(px[i]) * px[i] + double(py[i]) * py[i] + double(pz[i]) * pz[i]);
         source.zm[z[i] - 1] += z[i];
         source.z.push_back(z[i]), source.a.push_back(a[i]);
         source.px.push_back(px[i]), source.py.push_back(py[i]), source.pz.push_back(pz[i]);
      }
      const double neutrons = std::max(s.massNumber - nucleons, 0.);
      source.selected = along >= s.projectileLike * std::sqrt(energy * energy - along * along);
      source.beta = {float(x / energy), float(y / energy), float(along / energy)};
      source.kinetic = std::max(std::sqrt(energy * energy - x * x - y * y - along * along) - restMass, 0.);
      source.q = masses[kCharge * kMassColumns + int(nucleons + neutrons)] - restMass - neutrons * masses[1];
      source.neutronEnergy = neutrons * s.perNeutron;
      source.massNumber = nucleons + neutrons + s.unseenMass;
      source.exPerA = (source.kinetic + source.neutronEnergy + s.unseenEnergy - source.q) / source.massNumber;
      source.neutrons = neutrons, source.nOverZ = nucleons / kCharge - 1;
      if (!source.selected)
         return source;

      const Vector own = {x / energy, y / energy, along / energy}, centre = {0, 0, s.centreVelocity};
      const double gamma = 1 / std::sqrt(1 - own[0] * own[0] - own[1] * own[1] - own[2] * own[2]);
      const double centreGamma = 1 / std::sqrt(1 - centre[2] * centre[2]);
      std::array<double, 6> tensor = {};
      double alongSquares = 1e-3, acrossSquares = 2e-3;
      for (size_t i = 0, next = 0; i < z.size(); ++i) {
         const Vector p = {px[i], py[i], pz[i]};
         const double m = mass(i), across = p[0] * p[0] + p[1] * p[1], e = std::sqrt(m * m + across + p[2] * p[2]);
         const double transverse = z[i] <= 2 ? across / (e + m) : 0;
         source.zTotal += z[i], source.multTotal += 1, source.zBound += z[i] > 1 ? z[i] : 0;
         source.pzTotal += p[2], source.et12 += transverse;
         const auto [u, v, w] = seenFrom(centre, centreGamma, p, e);
         const double products[] = {u * u, v * v, w * w, u * v, u * w, v * w}, weight = 1 / m;
         for (int k = 0; k < 6; ++k)
            tensor[k] += products[k] * weight;
         if (next < members.size() && members[next] == i) {
            const auto seen = seenFrom(own, gamma, p, e);
            alongSquares += seen[2] * seen[2], acrossSquares += seen[0] * seen[0] + seen[1] * seen[1];
            source.z2 = std::max(source.z2, std::min(source.zMax, z[i])), source.zMax = std::max(source.zMax, z[i]);
            ++next;
         } else if (const double pace = p[2] / (own[2] * e); pace > 0.4) {
            (pace > 1 ? source.zAhead : pace > 0.7 ? source.zNear : source.zBetween) += z[i];
            source.eOutside += transverse;
         }
      }
      source.qShape = 2 * alongSquares / acrossSquares;
      setFlow(source, tensor);
      return source;
   };

   if (threads > 1)
      ROOT::EnableImplicitMT(threads);
   // With threads rdfentry_ is not the tree's entry, so the input carries it as a branch.
   ROOT::RDF::RNode frame = ROOT::RDataFrame("events", input)
                               .Define("source", rebuild, {"entry", "Z", "A", "px", "py", "pz"})
                               .Filter([](const Source &source) { return source.selected; }, {"source"});
   // nimrod-ml leaves uncompressed the branches that are mostly noise. A snapshot compresses all of its
   // branches or none, so there are two, filled in one loop.
   const std::set<std::string> noise = {"source_px", "source_py",  "source_pz", "beta",       "ex_per_a", "e_kinetic",
                                        "pz_total",  "theta_flow", "e_t12",     "sphericity", "q_shape",  "e_outside"};
   std::vector<std::string> plain = {"entry"}, compressed = {"entry"};
   auto store = [&](const char *name, auto member) {
      frame = frame.Define(name, [member](const Source &source) { return source.*member; }, {"source"});
      (noise.count(name) ? plain : compressed).push_back(name);
   };
   store("ex_per_a", &Source::exPerA), store("a_source", &Source::massNumber), store("zm", &Source::zm);
   store("e_kinetic", &Source::kinetic), store("q_value", &Source::q), store("e_neutrons", &Source::neutronEnergy);
   store("beta", &Source::beta), store("source_Z", &Source::z), store("source_A", &Source::a);
   store("source_px", &Source::px), store("source_py", &Source::py), store("source_pz", &Source::pz);
   store("neutrons", &Source::neutrons), store("z_total", &Source::zTotal), store("pz_total", &Source::pzTotal);
   store("mult_total", &Source::multTotal), store("z_bound", &Source::zBound), store("e_t12", &Source::et12);
   store("theta_flow", &Source::thetaFlow), store("sphericity", &Source::sphericity), store("z_max", &Source::zMax);
   store("z_2", &Source::z2), store("n_over_z", &Source::nOverZ), store("q_shape", &Source::qShape);
   store("z_ahead", &Source::zAhead), store("z_near", &Source::zNear), store("z_between", &Source::zBetween);
   store("e_outside", &Source::eOutside);
   ROOT::RDF::RSnapshotOptions options;
   options.fCompressionAlgorithm = ROOT::RCompressionSetting::EAlgorithm::kZSTD;
   options.fCompressionLevel = 1, options.fLazy = true;
   auto other = frame.Snapshot("events", std::string(output) + ".compressed.root", compressed, options);
   options.fCompressionLevel = 0, options.fLazy = false;
   frame.Snapshot("events", output, plain, options);
}

#ifdef STANDALONE
int main(int, char **arguments)
{
   rdataframe_reduce(arguments[1], arguments[2], arguments[3], std::stoi(arguments[4]));
}
#endif
