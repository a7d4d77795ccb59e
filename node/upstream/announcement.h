#pragma once

#include <string>

#include "lapse/v1/replication.pb.h"
#include "node/config/options.h"

// How the two ends of a link tell each other where clients reach them.
namespace lapse {

void Announce(const Options& options, v1::Hello& hello);
void Announce(const Options& options, v1::FollowResponse& first);

// The HOST:PORT that `primary` announces in its first response. Empty if it announces none, or
// something that is no address.
std::string AnnouncedAddress(const v1::FollowResponse& first, const PrimaryAddress& primary);

}  // namespace lapse
